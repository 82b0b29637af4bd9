// Scout's pages in an MCP Apps host: the official client and bridge, in Chromium. Run by `.ci/suites/scout`.
// With KORCH_TEST_SCREENSHOTS set, it leaves pictures in that folder.
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from "node:fs";
import { after, test } from "node:test";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { getToolUiResourceUri, RESOURCE_MIME_TYPE } from "@modelcontextprotocol/ext-apps/app-bridge";
import { buildSync } from "esbuild";
import { chromium } from "playwright-core";

const { KORCH_TEST_SSHD, KORCH_TEST_SCOUT, KORCH_TEST_CHROMIUM, KORCH_TEST_SCREENSHOTS } = process.env;
const MARKUP = `"'><img src=x onerror=alert(1)>`;

const folder = mkdtempSync(`${KORCH_TEST_SSHD}/apps-`);
const at = (name) => `korch-test:${folder}/${name}`;
mkdirSync(`${folder}/logs`);
symlinkSync("logs", `${folder}/current`);
for (const [name, text] of Object.entries({
  "logs/app.log": `${"10:00:00 INFO served a request\n".repeat(100_000)}10:00:08 WARN slow\n10:00:09 ERROR disk full\n`,
  "README.md": "# Runbook\n\nSee [the wiki](https://wiki.example/a).\n\n```sh\nif true; then echo 'ok' 1; fi # done\n```\n",
  "retry.py": `def retry(call):  # ${MARKUP}\n    return call(3)\n`,
  "backup.tar": "",
  "app.yaml": "",
  "dot.png": Buffer.from("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==", "base64"),
  [MARKUP]: "",
})) {
  writeFileSync(`${folder}/${name}`, text);
}

async function connect(capabilities) {
  const client = new Client({ name: "host", version: "1" }, { capabilities });
  const env = { SCOUT_SSH_CONFIG: `${KORCH_TEST_SSHD}/ssh_config`, SCOUT_ENABLE_UI: "true" };
  await client.connect(new StdioClientTransport({ command: KORCH_TEST_SCOUT, args: ["--read-only"], env }));
  return client;
}

const client = await connect({ extensions: { "io.modelcontextprotocol/ui": { mimeTypes: [RESOURCE_MIME_TYPE] } } });
const browser = await chromium.launch({ executablePath: KORCH_TEST_CHROMIUM });
const [host] = buildSync({ entryPoints: ["host.mjs"], bundle: true, write: false }).outputFiles;
after(() => Promise.all([browser.close(), client.close()]));

/** Calls the tool and shows its view, as a host does. */
async function show(context, args, server = client) {
  const [tool] = (await server.listTools()).tools;
  const [view] = (await server.readResource({ uri: getToolUiResourceUri(tool) })).contents;
  assert.equal(view.mimeType, RESOURCE_MIME_TYPE);
  const result = await server.callTool({ name: tool.name, arguments: args });

  const page = await browser.newPage({ viewport: { width: 900, height: 500 } });
  const complaints = [];
  page.on("pageerror", (error) => complaints.push(error));
  page.on("request", (request) => complaints.push(request.url()));
  page.on("console", (line) => ["error", "warning"].includes(line.type()) && complaints.push(line.text()));
  await page.exposeFunction("callTool", (params) => server.callTool(params));
  await page.addScriptTag({ content: host.text });
  await page.evaluate((parts) => window.mount(...parts), [view.text, args, result]);
  const app = page.frameLocator("iframe");
  await app.locator("header").waitFor();
  context.after(async () => {
    await page.evaluate(() => window.bridge.teardownResource({}));
    await page.close();
    assert.deepEqual(complaints, []);
  });
  const texts = (selector) => app.locator(selector).locator("visible=true").allTextContents();
  const inspect = async (name) => {
    for (const [width, theme] of [[400, "dark"], [900, "light"]]) {
      await page.setViewportSize({ width, height: 500 });
      await page.evaluate((theme) => window.bridge.setHostContext({ theme }), theme);
      await app.locator(`html[style*=${theme}]`).waitFor();
      assert(await app.locator("html").evaluate((root) => root.scrollWidth <= innerWidth));
      await page.waitForFunction(() => document.querySelector("iframe").clientHeight > 50);
      if (KORCH_TEST_SCREENSHOTS) await page.screenshot({ path: `${KORCH_TEST_SCREENSHOTS}/app-${name}-${theme}.png` });
    }
  };
  return { page, app, result, texts, inspect };
}

test("the explorer filters, opens an entry through the host, and goes back", async (context) => {
  const { app, result, texts, inspect } = await show(context, { target: at("") });
  assert.deepEqual(result.content.map(({ type }) => type), ["text"]);
  await inspect("explorer");
  assert.deepEqual((await texts("td button")).slice(0, 2), ["logs", MARKUP]);
  await app.locator("#search").fill("PY");
  await app.getByRole("button", { name: "retry.py" }).click();
  await app.locator(".keyword").first().waitFor();
  await app.getByRole("button", { name: "Back" }).click();
  assert.deepEqual(await texts("#count, td button"), ["1 of 8 items", "retry.py"]);
});

test("the log viewer has the end of a large log, and says what it lacks", async (context) => {
  const { app, texts, inspect } = await show(context, { target: at("logs/app.log") });
  assert.deepEqual((await texts("button[data-level]")).slice(0, 2), ["Error 1", "Warning 1"]);
  assert.match((await texts(".note"))[0], /^The file has 3100044 bytes .* only the first \d+ and the last \d+ lines/);
  await app.locator("#newest").click();
  assert(await app.locator("p[data-level=error]").evaluate((line) => line.getBoundingClientRect().top < innerHeight));
  await app.locator("button[data-level=info]").click();
  assert.deepEqual(await texts(".lines p:not([hidden])"), ["10:00:08 WARN slow", "10:00:09 ERROR disk full"]);
  await inspect("log");
});

test("Markdown has coloured code and a source, and the host opens its links", async (context) => {
  const { page, app, texts, inspect } = await show(context, { target: at("README.md") });
  await inspect("markdown");
  assert.deepEqual(await texts("article .string, article .comment"), ["'ok'", "# done"]);
  await app.getByText("the wiki", { exact: true }).click();
  await page.waitForFunction(() => window.opened === "https://wiki.example/a");
  await app.locator("#toggle").click();
  assert.equal((await texts(".lines p"))[0], "# Runbook");
});

test("code is coloured and copied, also for a client that does not say that it hosts apps", async (context) => {
  const plain = await connect({});
  context.after(() => plain.close());
  const { app, texts, inspect } = await show(context, { target: at("retry.py") }, plain);
  await inspect("code");
  assert.deepEqual(await texts(".keyword, .comment"), ["def", `# ${MARKUP}`, "return"]);
  await app.locator("#copy").click();
  assert.deepEqual(await texts("#copy"), ["Copied"]);
});

test("a result with no page is shown as text or as an image", async (context) => {
  const query = await show(context, { targets: [at(""), "stranger"], query: "grep -h def *.py" });
  assert((await query.texts("pre"))[0].includes(MARKUP));
  await query.inspect("query");
  assert.match((await (await show(context, { target: at("absent") })).texts(".failed"))[0], /Path not found/);
  const { app } = await show(context, { target: at("dot.png") });
  assert.equal(await app.locator("img").evaluate((image) => image.decode().then(() => image.naturalWidth)), 1);
});
