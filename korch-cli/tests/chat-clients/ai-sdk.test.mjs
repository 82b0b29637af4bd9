// `AbstractChat` is all of `useChat` but React.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as ai from "ai";
import { headers, Site, until } from "./site.mjs";

/** As in the manual. @param {{messages: ai.UIMessage[]}} chat */
function hasAnsweredAll({ messages }) {
  const calls = messages.at(-1)?.parts.filter(ai.isToolUIPart) ?? [];
  const open = calls.filter((it) => it.state === "approval-requested" || (it.state === "input-available" && !it.providerExecuted));
  return open.length === 0 && calls.some((it) => it.state === "approval-responded");
}

/** @extends {ai.AbstractChat<ai.UIMessage>} */
class Chat extends ai.AbstractChat {
  /** @param {Site} site @param {ai.ChatInit<ai.UIMessage>} [options] */
  constructor(site, { messages = [], ...options } = {}) {
    /** @type {ai.ChatState<ai.UIMessage>} */
    const state = {
      status: "ready",
      error: undefined,
      messages,
      pushMessage: (message) => state.messages.push(structuredClone(message)),
      popMessage: () => state.messages.pop(),
      replaceMessage: (index, message) => (state.messages[index] = structuredClone(message)),
      snapshot: (value) => structuredClone(value),
    };
    const body = { tools: { locate: { description: "Where the user is." } } };
    super({
      id: "t",
      state,
      transport: new ai.DefaultChatTransport({ api: `${site.url}/chat`, headers, body }),
      sendAutomaticallyWhen: (chat) => hasAnsweredAll(chat) || ai.lastAssistantMessageIsCompleteWithToolCalls(chat),
      ...options,
    });
  }

  /** A chat as a page that has just been loaded has it. @param {Site} site */
  static async load(site) {
    const messages = await ai.validateUIMessages({ messages: await site.fetch("/chat/t/messages") });
    return new Chat(site, { messages });
  }

  get words() {
    return this.lastMessage?.parts.map((part) => (part.type === "text" ? part.text : "")).join("") ?? "";
  }

  get calls() {
    return this.lastMessage?.parts.filter(ai.isToolUIPart) ?? [];
  }

  /** @param {boolean} approved @param {string} [reason] */
  async respond(approved, reason) {
    const id = this.calls.find((call) => call.state === "approval-requested")?.approval.id;
    assert.ok(id);
    await this.addToolApprovalResponse({ id, approved, reason });
  }

  /** Waits for the reply that a request of the chat's own making brings. @param {RegExp} words */
  async says(words) {
    await until(() => this.error || (this.status === "ready" && words.test(this.words)));
    assert.ifError(this.error);
  }
}

/** @param {Site} site @param {Chat} chat */
async function assertAgreesWithStore(site, chat) {
  /** @param {any} part */
  const ofPart = ({ type, text, state, toolCallId, input, output, data }) => [type, text, state, toolCallId, input, output, data];
  /** @param {Chat} chat */
  const gist = (chat) => chat.messages.map(({ id, role, parts }) => [id, role, parts.map(ofPart)]);
  assert.ifError(chat.error);
  assert.deepEqual(gist(chat), gist(await Chat.load(site)));
}

test("an approval outlives a kill", async (t) => {
  const site = await Site.open(t);
  const chat = new Chat(site, { sendAutomaticallyWhen: ai.lastAssistantMessageIsCompleteWithApprovalResponses });
  await chat.sendMessage({ text: "call demo__book" });
  await assertAgreesWithStore(site, chat);
  assert.equal(await site.bookings(), "");
  await site.restart("SIGKILL");
  await chat.respond(true);
  await chat.says(/^On it. got .*booked: museum/s);
  assert.equal(await site.bookings(), "museum\n");
  await assertAgreesWithStore(site, chat);
});

test("a delegate's approval is sent while its caller is open", async (t) => {
  const site = await Site.open(t);
  const chat = new Chat(site);
  await chat.sendMessage({ text: "call delegate_to_aide" });
  await chat.respond(true);
  await chat.says(/got got .*booked: museum/s);
  assert.equal(await site.bookings(), "museum\n");
});

test("a new page can deny what an earlier one was asked", async (t) => {
  const site = await Site.open(t);
  await new Chat(site).sendMessage({ text: "call demo__book" });
  const chat = await Chat.load(site);
  await chat.resumeStream();
  await chat.respond(false, "too far");
  await chat.says(/too far/);
  assert.deepEqual([chat.messages.length, chat.calls[0].state, await site.bookings()], [2, "output-denied", ""]);
});

test("a question is answered by an approval's reason", async (t) => {
  const chat = new Chat(await Site.open(t));
  await chat.sendMessage({ text: "call ask_human" });
  await chat.respond(true, "red");
  await chat.says(/got red/);
});

test("a client that has hung up rejoins the reply", async (t) => {
  const site = await Site.open(t);
  const first = new Chat(site);
  void first.sendMessage({ text: "hold" });
  await until(() => first.words === "Hel");
  await first.stop();
  const chat = await Chat.load(site);
  const rejoined = chat.resumeStream();
  await until(() => chat.words === "Hel");
  site.gate.resolve(null);
  await rejoined;
  assert.equal(chat.words, "Hello");
  await assertAgreesWithStore(site, chat);
});

test("a reply that SIGTERM cuts off goes on after the restart", async (t) => {
  const site = await Site.open(t);
  const chat = new Chat(site);
  const sent = chat.sendMessage({ text: "hold" });
  await until(() => chat.words === "Hel");
  await site.restart("SIGTERM");
  await sent;
  assert.equal(chat.error?.message, "the server is shutting down");
  const rejoined = chat.resumeStream();
  await until(() => chat.status === "streaming");
  site.gate.resolve(null);
  await rejoined;
  assert.equal(chat.words, "Hello");
  await assertAgreesWithStore(site, chat);
});

test("the page runs its own tool beside one that needs approval", async (t) => {
  const site = await Site.open(t);
  /** @type {string[]} */
  const ran = [];
  /** @type {Chat} */
  const chat = new Chat(site, {
    onToolCall: ({ toolCall: { toolName, toolCallId } }) => {
      ran.push(toolName);
      void chat.addToolOutput({ tool: toolName, toolCallId, output: "Oslo" });
    },
  });
  await chat.sendMessage({ text: "call todo locate demo__book" });
  // The chat posts the tool's output by itself, and the server confirms it.
  await until(() => chat.status === "ready" && chat.calls.every((call) => call.providerExecuted));
  await chat.respond(true);
  await chat.says(/booked: museum/);
  assert.deepEqual([ran, await site.bookings()], [["locate"], "museum\n"]);
  assert.match(JSON.stringify(chat.lastMessage?.parts.find((part) => part.type === "data-state")), /pack/);
});

test("an edit and a regeneration take the reply's place", async (t) => {
  const site = await Site.open(t);
  const chat = new Chat(site);
  await chat.sendMessage({ text: "one" });
  await chat.sendMessage({ text: "two", messageId: chat.messages[0].id });
  await chat.regenerate();
  assert.deepEqual([chat.messages.length, chat.words], [2, "heard two"]);
  await assertAgreesWithStore(site, chat);
});
