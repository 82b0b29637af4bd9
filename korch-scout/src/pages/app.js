// The view of an MCP App. It shows each result of the tool: as the page that came with it, or as text.

/** @typedef {{type: string, text?: string, data?: string, mimeType?: string, resource?: {text?: string}}} Block */
/** @typedef {{content?: Block[], isError?: boolean, _meta?: {"korch/page"?: {text?: string}}}} Result */
/** @typedef {{theme?: string, containerDimensions?: {height?: number, maxHeight?: number}}} HostContext */
/** @typedef {{target?: string, targets?: string[], query?: string}} Input */

const MAX_HEIGHT = 560;

/** @type {Map<number, {resolve: (result: any) => void, reject: (error: Error) => void}>} */
const pending = new Map();
let lastId = 0;
/** What Back returns to. @type {ChildNode[][]} */
const earlier = [];
/** @type {Input} */
let input = {};
let maxHeight = MAX_HEIGHT;
let reportedHeight = 0;

/** @type {(message: object) => void} */
const send = (message) => window.parent.postMessage({ jsonrpc: "2.0", ...message }, "*");

/** @type {(method: string, params: object) => Promise<any>} */
const request = (method, params) =>
  new Promise((resolve, reject) => {
    pending.set(++lastId, { resolve, reject });
    send({ id: lastId, method, params });
  });

/** @type {(tag: string, properties: object, ...children: (Node | string)[]) => HTMLElement} */
const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

/** @type {(result: Result, input: Input) => Node[]} */
function viewOf({ content = [], isError, _meta }, { target, targets, query }) {
  const page = _meta?.["korch/page"] ?? content.find((block) => block.resource)?.resource;
  if (page?.text) {
    // Scout has written this markup, with all of a host's text escaped.
    return all("header, body > .note, main", new DOMParser().parseFromString(page.text, "text/html"));
  }
  const title = targets?.length ? `${targets.length} targets` : (target ?? "Scout");
  const blocks = content.map(({ type, text = "", data, mimeType }) =>
    type === "image"
      ? element("img", { src: `data:${mimeType};base64,${data}`, alt: title })
      : element("pre", { className: isError ? "text failed" : "text" }, text),
  );
  const heading = element("h1", {}, title, ...(query ? [" ", element("code", {}, query)] : []));
  return [element("header", {}, heading, element("div", { className: "tools" })), element("main", {}, ...blocks)];
}

/** @type {(nodes: Node[]) => void} */
function show(nodes) {
  document.body.replaceChildren(...nodes);
  document.body.ariaBusy = null;
  if (earlier.length > 0 && all("#back").length === 0) {
    all(".tools")[0]?.prepend(element("button", { id: "back", type: "button" }, "← Back"));
  }
  window.scrollTo(0, 0);
  filter();
}

/** @type {(text: string) => Result} */
const failure = (text) => ({ isError: true, content: [{ type: "text", text }] });

/** @type {(context: HostContext) => void} */
function adapt({ theme, containerDimensions }) {
  if (theme) document.documentElement.style.colorScheme = theme;
  maxHeight = containerDimensions?.height ?? Math.min(containerDimensions?.maxHeight ?? maxHeight, MAX_HEIGHT);
}

function reportHeight() {
  const height = Math.min(Math.ceil(document.body.getBoundingClientRect().height), maxHeight);
  if (height !== reportedHeight) send({ method: "ui/notifications/size-changed", params: { height } });
  reportedHeight = height;
}

/** @type {Record<string, (params: any) => void>} */
const handlers = {
  "ui/notifications/tool-input": (params) => (input = params.arguments ?? {}),
  "ui/notifications/tool-result": (result) => {
    earlier.length = 0;
    show(viewOf(result, input));
  },
  "ui/notifications/tool-cancelled": () => show(viewOf(failure("The call was cancelled."), input)),
  "ui/notifications/host-context-changed": adapt,
  "ui/resource-teardown": () => {},
  ping: () => {},
};

window.addEventListener("message", ({ source, data }) => {
  if (source !== window.parent || data?.jsonrpc !== "2.0") return;
  const { id, method, params, result, error } = data;
  if (method === undefined) {
    if (error) pending.get(id)?.reject(new Error(error.message));
    else pending.get(id)?.resolve(result);
    pending.delete(id);
  } else if (Object.hasOwn(handlers, method)) {
    handlers[method](params ?? {});
    if (id !== undefined) send({ id, result: {} });
  } else if (id !== undefined) {
    send({ id, error: { code: -32601, message: "Method not found" } });
  }
});

openTarget = async (target) => {
  if (document.body.ariaBusy) return;
  document.body.ariaBusy = "true";
  const call = request("tools/call", { name: "scout", arguments: { target } });
  const result = await call.catch(({ message }) => failure(message));
  earlier.push([...document.body.childNodes]);
  show(viewOf(result, { target }));
  all("#back")[0]?.focus();
};

onClick("#back", () => show(earlier.pop() ?? []));

// The sandbox lets no link open by itself.
onClick("a[href]", (link, event) => {
  event.preventDefault();
  request("ui/open-link", { url: link.getAttribute("href") }).catch(() => (link.title = "The host opens no links."));
});

request("ui/initialize", {
  appInfo: { name: "Scout", version: document.documentElement.dataset.version },
  appCapabilities: {},
  protocolVersion: "2026-01-26",
}).then(({ hostContext }) => {
  adapt(hostContext ?? {});
  send({ method: "ui/notifications/initialized" });
  new ResizeObserver(reportHeight).observe(document.body);
});
