// Calls a served swarm with the official TypeScript client, and prints what it saw as JSON.
// Arguments: legacy|auto  absent|approves|declines  (URL AUTHORIZATION | COMMAND ARGUMENT...)

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [revision, person, target, ...rest] = process.argv.slice(2);
/** @type {{progress: unknown[], questions: string[]}} */
const seen = { progress: [], questions: [] };

const client = new Client(
  { name: "test", version: "1" },
  {
    capabilities: person === "absent" ? {} : { elicitation: { form: {} } },
    versionNegotiation: { mode: revision === "auto" ? "auto" : "legacy" },
  },
);
if (person !== "absent") {
  client.setRequestHandler("elicitation/create", async ({ params }) => {
    seen.questions.push(params.message);
    return person === "approves" ? { action: "accept", content: { approve: true } } : { action: "decline" };
  });
}
await client.connect(
  target.startsWith("http://")
    ? new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers: { Authorization: rest[0] } } })
    : new StdioClientTransport({ command: target, args: rest }),
);
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const result = await client.callTool(
  { name: "run", arguments: { objective: "Book it" } },
  { onprogress: ({ message }) => seen.progress.push(message) },
);
await client.close();
const text = result.content.map((part) => (part.type === "text" ? part.text : "")).join("");
console.log(JSON.stringify({ tools, text, ...seen }));
