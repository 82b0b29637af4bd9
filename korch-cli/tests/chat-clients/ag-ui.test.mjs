// `runAgent` puts each event through the client's schemas and its verifier, and fails if they do.

import assert from "node:assert/strict";
import { test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { headers, Site, until } from "./site.mjs";

/** @param {Site} site @param {string} [text] The user's first message. */
function agentOf(site, text) {
  const agent = new HttpAgent({ url: `${site.url}/ag-ui`, threadId: "t", headers });
  if (text) agent.addMessage({ id: "m", role: "user", content: text });
  return agent;
}

/** @param {import("@ag-ui/client").Message[]} messages */
const gist = (messages) =>
  messages.map((it) => [it.id, it.role, it.content, it.role === "assistant" ? it.toolCalls : undefined]);

/** @param {Site} site @param {HttpAgent} agent */
async function assertAgreesWithStore(site, agent) {
  assert.deepEqual(gist(agent.messages), gist(await site.fetch("/ag-ui/t/messages")));
}

/** @param {HttpAgent} agent */
const lastWords = (agent) => String(agent.messages.at(-1)?.content);

/** @param {HttpAgent} agent @param {unknown} payload */
function resolve(agent, payload) {
  assert.equal(agent.pendingInterrupts.length, 1);
  return agent.runAgent({ resume: [{ interruptId: agent.pendingInterrupts[0].id, status: "resolved", payload }] });
}

test("an approval outlives a kill", async (t) => {
  const site = await Site.open(t);
  const agent = agentOf(site, "call demo__book");
  await agent.runAgent();
  assert.equal(await site.bookings(), "");
  await site.restart("SIGKILL");
  await resolve(agent, { approved: true });
  assert.equal(await site.bookings(), "museum\n");
  assert.match(lastWords(agent), /^got .*booked: museum/s);
  await assertAgreesWithStore(site, agent);
});

test("a new page gets the history and the open question", async (t) => {
  const site = await Site.open(t);
  await agentOf(site, "call ask_human").runAgent();
  const agent = agentOf(site);
  await agent.runAgent();
  await resolve(agent, "red");
  assert.equal(lastWords(agent), "got red");
  await assertAgreesWithStore(site, agent);
});

test("a client that has hung up rejoins the reply", async (t) => {
  const site = await Site.open(t);
  const agent = agentOf(site, "hold");
  const first = agent.runAgent();
  await until(() => lastWords(agent) === "Hel");
  agent.abortRun();
  await first;
  await agent.runAgent({}, { onTextMessageContentEvent: () => void site.gate.resolve(null) });
  assert.deepEqual(agent.messages.map((it) => it.content), ["hold", "Hm", "Hello"]);
  await assertAgreesWithStore(site, agent);
});

test("a reply that SIGTERM cuts off goes on after the restart", async (t) => {
  const site = await Site.open(t);
  const agent = agentOf(site, "hold");
  let error = "";
  const first = agent.runAgent({}, { onRunErrorEvent: ({ event }) => void (error = event.message) });
  await until(() => lastWords(agent) === "Hel");
  await site.restart("SIGTERM");
  await first;
  assert.equal(error, "the server is shutting down");
  await agent.runAgent({}, { onTextMessageContentEvent: () => void site.gate.resolve(null) });
  assert.deepEqual(agent.messages.map((it) => it.content), ["hold", "Hm", "Hello"]);
});

test("a stop ends the run as cancelled", async (t) => {
  const site = await Site.open(t);
  const agent = agentOf(site, "hold");
  let outcome;
  const run = agent.runAgent({}, { onRunFinishedEvent: ({ event }) => void (outcome = event.outcome) });
  await until(() => lastWords(agent) === "Hel");
  await site.fetch("/ag-ui/t/stop", "POST");
  await run;
  assert.deepEqual(outcome, { type: "cancelled" });
});

test("the page runs its own tool, and follows the state", async (t) => {
  const site = await Site.open(t);
  const agent = agentOf(site, "call todo locate");
  agent.setState({ theme: "dark" });
  const tools = [{ name: "locate", description: "Where the user is.", parameters: {} }];
  let toolCallId = "";
  await agent.runAgent({ tools }, { onToolCallStartEvent: ({ event }) => void (toolCallId = event.toolCallId) });
  assert.equal(agent.state.theme, "dark");
  assert.match(JSON.stringify(agent.state.todo), /pack/);
  agent.addMessage({ id: "result", role: "tool", toolCallId, content: "Oslo" });
  await agent.runAgent({ tools });
  assert.match(lastWords(agent), /^got .*Oslo/s);
});
