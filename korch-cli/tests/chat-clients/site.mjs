// The real `korch serve` of $KORCH_BIN, on a model that does as its messages say.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

export const headers = { authorization: "Bearer test-token" };
const korch = process.env.KORCH_BIN ?? "korch";

/** @type {Record<string, object>} */
const ARGUMENTS = {
  demo__book: { what: "museum" },
  todo: { add: ["pack"] },
  ask_human: { question: "Which?" },
  delegate_to_aide: { task: "call demo__book" },
};

export class Site {
  folder = "";
  /** The port of the first start is kept, so that a client outlives a restart. */
  url = "http://127.0.0.1:0";
  /** @type {import("node:child_process").ChildProcess | undefined} */
  server;
  /** A reply to `hold` waits for this in its middle. */
  gate = Promise.withResolvers();
  model = createServer(async (request, response) => {
    const { messages } = JSON.parse(await text(request));
    const { role, content } = messages.at(-1);
    const whole = typeof content === "string" ? content : JSON.stringify(content);
    // A delegate's task comes after what it is told of the objective.
    const said = role === "user" ? whole.slice(whole.lastIndexOf("\n") + 1) : whole;
    /** @param {object} delta @param {string} [finish_reason] */
    const send = (delta, finish_reason) =>
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\n\n`);
    response.setHeader("content-type", "text/event-stream");
    if (role === "tool") {
      send({ content: `got ${said}` });
    } else if (said.startsWith("call ")) {
      const calls = said.split(" ").slice(1).map((name, index) => {
        return { index, id: `call_${index}`, function: { name, arguments: JSON.stringify(ARGUMENTS[name] ?? {}) } };
      });
      send({ content: "On it. ", tool_calls: calls });
    } else if (said === "hold") {
      send({ reasoning_content: "Hm" });
      send({ content: "Hel" });
      await this.gate.promise;
      send({ content: "lo" });
    } else {
      send({ content: `heard ${said}` });
    }
    send({}, "stop");
    response.end("data: [DONE]\n\n");
  });

  /** @param {import("node:test").TestContext} test */
  static async open(test) {
    const site = new Site();
    site.folder = await mkdtemp(join(tmpdir(), "korch-serving-"));
    test.after(async () => {
      await site.stop("SIGKILL");
      site.model.close().closeAllConnections();
      await rm(site.folder, { recursive: true });
    });
    await once(site.model.listen(0, "127.0.0.1"), "listening");
    const { port } = /** @type {import("node:net").AddressInfo} */ (site.model.address());
    const swarm = {
      model: "main",
      models: { main: { provider: "openai", name: "m", base_url: `http://127.0.0.1:${port}/v1` } },
      mcp_servers: { demo: { command: korch, args: ["demo-server"] } },
      agents: [
        { id: "clerk", tools: ["demo__book", "todo", "ask_human"], delegates: ["aide"] },
        { id: "aide", tools: ["demo__book"] },
      ],
    };
    await writeFile(join(site.folder, "swarm.yaml"), JSON.stringify(swarm));
    await site.start();
    return site;
  }

  async start() {
    const options = `--http --port ${new URL(this.url).port} --store runs.db --show-state todo --grace 100ms`;
    const env = { PATH: process.env.PATH, HOME: this.folder, KORCH_SERVE_TOKEN: "test-token" };
    const server = spawn(korch, ["serve", "swarm.yaml", ...options.split(" ")], { cwd: this.folder, env });
    this.server = server;
    const complaints = text(server.stderr);
    for await (const line of createInterface(server.stdout)) {
      this.url = new URL(line).origin;
      return;
    }
    throw new Error(`korch serve did not start: ${await complaints}`);
  }

  /** @param {NodeJS.Signals} signal */
  async stop(signal) {
    if (this.server?.kill(signal)) await once(this.server, "exit");
  }

  /** @param {NodeJS.Signals} signal */
  async restart(signal) {
    await this.stop(signal);
    await this.start();
  }

  /** @param {string} path @param {string} [method] @returns {Promise<any>} */
  async fetch(path, method = "GET") {
    return (await fetch(this.url + path, { method, headers })).json();
  }

  bookings() {
    return readFile(join(this.folder, "bookings.txt"), "utf8").catch(() => "");
  }
}

/** @param {() => unknown} holds */
export async function until(holds) {
  const deadline = Date.now() + 60_000;
  while (!holds()) {
    if (Date.now() > deadline) throw new Error(`still waiting for ${holds}`);
    await setTimeout(5);
  }
}
