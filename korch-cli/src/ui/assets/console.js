// Fetches the server's pages with the token, and keeps the one on show up to date.

const TOKEN = "korch-token";
const THEME = "korch-theme";
const POLL_MS = 1000;
const HIDDEN_POLL_MS = 5000;
const SETTLE_MS = 600;

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const app = part("app");

// Storage belongs to this port alone, which a cookie does not.
const opened = new URL(location.href);
const givenToken = opened.searchParams.get("token");
if (givenToken !== null) {
  if (app.firstChild) localStorage.setItem(TOKEN, givenToken);
  opened.searchParams.delete("token");
  history.replaceState(null, "", opened);
}

/**
 * @param {string} address
 * @param {RequestInit} [options]
 */
function request(address, options) {
  const headers = { "X-API-Key": localStorage.getItem(TOKEN) ?? "", "X-Korch-Part": "1" };
  return fetch(address, { ...options, headers });
}

let settleTimer = 0;

/**
 * When cards move, a click that was meant for one must not decide another.
 * @param {Node} node one that comes or goes
 */
function settle(node) {
  if (!(node instanceof Element && node.matches(".pause, .notice"))) return;
  app.classList.add("settling");
  clearTimeout(settleTimer);
  settleTimer = setTimeout(() => app.classList.remove("settling"), SETTLE_MS);
}

/** @param {Node} node */
const idOf = (node) => (node instanceof Element && node.getAttribute("id")) || "";

/**
 * Removes a node, unless the person is typing in it. Returns the one after it.
 * @param {ChildNode} node
 */
function discard(node) {
  const next = node.nextSibling;
  const field = document.activeElement;
  const isField = field instanceof HTMLTextAreaElement || field instanceof HTMLInputElement;
  if (isField && node.contains(field) && field.value !== field.defaultValue) return next;
  settle(node);
  node.remove();
  return next;
}

/**
 * Makes a node's children those of a fresh one. Nodes stay where they can, and with them the focus,
 * the selection and what has been typed.
 * @param {Node} parent
 * @param {Node} fresh
 */
function morphChildren(parent, fresh) {
  const known = new Map([...parent.childNodes].map((node) => [idOf(node), node]));
  let cursor = parent.firstChild;
  for (const node of Array.from(fresh.childNodes)) {
    const isAlike = cursor && !idOf(cursor) && cursor.nodeName === node.nodeName;
    const match = idOf(node) ? known.get(idOf(node)) : isAlike && cursor;
    if (match && match.parentNode === parent) {
      while (cursor && cursor !== match) cursor = discard(cursor);
      cursor = match.nextSibling;
      morph(match, node);
    } else {
      if (cursor) settle(node);
      parent.insertBefore(match || node, cursor);
      if (match) morph(match, node);
    }
  }
  while (cursor) cursor = discard(cursor);
}

/**
 * @param {Node} node
 * @param {Node} fresh
 */
function morph(node, fresh) {
  if (!(node instanceof Element && fresh instanceof Element)) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.hasAttribute("data-keep") && fresh.hasAttribute("data-keep")) return;
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open" && name !== "aria-busy") node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  morphChildren(node, fresh);
}

/** @param {HTMLImageElement} image */
async function loadImage(image) {
  const address = image.dataset.from ?? "";
  delete image.dataset.from;
  image.addEventListener("load", () => URL.revokeObjectURL(image.src));
  image.src = URL.createObjectURL(await (await request(address)).blob());
}

function finishPage() {
  document.title = document.querySelector("main")?.dataset.title ?? "korch";
  for (const image of app.querySelectorAll("img")) {
    if (image.dataset.from) loadImage(image).catch(() => {});
  }
}

/** The markup on show, and which page it is of. */
const shown = { markup: "", page: "" };
let latestFetch = 0;
const pageOf = () => `${location.pathname} ${new URLSearchParams(location.search).get("id")}`;

async function refresh() {
  const own = ++latestFetch;
  let response, markup;
  try {
    response = await request(location.pathname + location.search);
    markup = await response.text();
  } catch {
    part("offline").hidden = false;
    return;
  }
  if (own !== latestFetch) return;
  part("offline").hidden = true;
  app.hidden = response.status === 401;
  part("locked").hidden = !app.hidden;
  if (app.hidden || (markup === shown.markup && shown.page === pageOf())) return;
  if (!response.headers.get("content-type")?.startsWith("text/html")) return toast(markup, true);
  const fresh = document.createElement("template");
  fresh.innerHTML = markup;
  if (shown.page === pageOf()) morphChildren(app, fresh.content);
  else app.replaceChildren(fresh.content);
  Object.assign(shown, { markup, page: pageOf() });
  finishPage();
}

/** @param {string} address */
async function go(address) {
  const before = pageOf();
  history.pushState(null, "", address);
  await refresh();
  if (pageOf() !== before) {
    scrollTo(0, 0);
    document.querySelector("main")?.focus({ preventScroll: true });
  }
  document.getElementById(location.hash.slice(1))?.scrollIntoView();
}

let toastTimer = 0;

/**
 * @param {string} text
 * @param {boolean} [isProblem]
 */
function toast(text, isProblem = false) {
  Object.assign(part("toast"), { textContent: text, className: isProblem ? "failed" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => part("toast").replaceChildren(), isProblem ? 10000 : 3500);
}

/**
 * @param {string} question
 * @param {string} yes
 * @returns {Promise<boolean>}
 */
function confirmed(question, yes) {
  const dialog = /** @type {HTMLDialogElement} */ (part("confirm"));
  part("confirm-text").textContent = question;
  part("confirm-yes").textContent = yes;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

/** @param {HTMLFormElement} form */
function fieldsOf(form) {
  return new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
}

/** @param {HTMLFormElement} form */
async function post(form) {
  const [address, body] = [form.getAttribute("action") ?? "", fieldsOf(form)];
  const problem = form.querySelector("output");
  if (form.ariaBusy) return;
  if (form.dataset.confirm && !(await confirmed(form.dataset.confirm, form.textContent ?? ""))) return;
  form.ariaBusy = "true";
  problem?.replaceChildren();
  try {
    const response = await request(address, { method: "POST", body });
    if (!response.ok) throw new Error(await response.text());
    /** @type {{note: string, go: string | null}} */
    const done = await response.json();
    form.reset();
    form.closest("dialog")?.close();
    toast(done.note);
    await (done.go ? go(done.go) : refresh());
  } catch (error) {
    const text = error instanceof Error ? error.message : String(error);
    if (problem?.isConnected) problem.textContent = text;
    else toast(text, true);
  } finally {
    form.ariaBusy = null;
  }
}

/** @param {HTMLFormElement} form */
function search(form) {
  history.replaceState(null, "", `${form.getAttribute("action")}?${fieldsOf(form)}`);
  refresh();
}

/** @param {HTMLAnchorElement} link */
async function download(link) {
  const response = await request(link.href);
  if (!response.ok) return toast(await response.text(), true);
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: link.download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

/** Goes to the scheme that the system does not have, or back to following the system. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem(THEME) === other) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, other);
  applyTheme();
}

document.addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.method === "dialog") return;
  event.preventDefault();
  if (form.method === "post") post(form);
  else search(form);
});

document.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLInputElement && target.type === "search" && target.form) search(target.form);
});

document.addEventListener("click", (event) => {
  const target = /** @type {Element} */ (event.target).closest("a[href], button, summary");
  const [address, opens] = [target?.getAttribute("href"), target?.getAttribute("data-opens")];
  if (target instanceof HTMLAnchorElement && target.download) {
    event.preventDefault();
    download(target).catch((error) => toast(String(error), true));
  } else if (address && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    go(address);
  } else if (opens) {
    /** @type {HTMLDialogElement} */ (part(opens)).showModal();
    if (document.activeElement instanceof HTMLTextAreaElement) document.activeElement.select();
  } else if (target?.hasAttribute("data-closes")) target.closest("dialog")?.close();
  else if (target?.hasAttribute("data-theme")) switchTheme();
  else if (target?.matches(".choices summary")) {
    setTimeout(() => target.parentElement?.querySelector("textarea")?.focus());
  }
});

document.addEventListener("keydown", (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && target.matches("textarea")) {
    return target.closest("form")?.requestSubmit();
  }
  const panel = target.closest("details");
  if (event.key === "Escape" && panel?.open) {
    panel.open = false;
    return panel.querySelector("summary")?.focus();
  }
  if (event.key === "Escape" && target.matches("#search input")) return target.blur();
  const isTyping = target.closest("input, textarea, select, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "j" || event.key === "k") {
    const items = /** @type {HTMLElement[]} */ ([...app.querySelectorAll("[data-item]")]);
    const at = items.findIndex((item) => item.contains(target));
    return items[Math.max(0, at + (event.key === "j" ? 1 : -1))]?.focus();
  }
  const bound = app.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (bound instanceof HTMLElement) {
    event.preventDefault();
    bound.focus();
    bound.click();
  }
});

document.addEventListener("pointerover", ({ target }) => {
  if (target instanceof HTMLTimeElement) target.title = new Date(target.dateTime).toLocaleString();
});
document.addEventListener("visibilitychange", refresh);
addEventListener("popstate", refresh);

async function poll() {
  await refresh();
  setTimeout(poll, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
}

applyTheme();
if (app.firstChild) shown.page = pageOf();
finishPage();
poll();
