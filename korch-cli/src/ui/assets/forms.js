// Sends forms.

import { clearDrafts, fieldsOf, isField, isFilter, remember, valueOf } from "./drafts.js";
import { refresh } from "./live.js";
import { filter, go } from "./navigation.js";
import { confirmed, toast } from "./notices.js";
import { request } from "./server.js";
import { showStranded } from "./stranded.js";

const MAX_FILES_MIB = 20;

/**
 * @param {File} file
 * @returns {Promise<string>} as `Fields::files` reads it
 */
function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(`${String(reader.result).split(",")[1] ?? ""}:${file.name}`);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file.slice());
  });
}

/** @param {FormData} data */
async function bodyOf(data) {
  const bytes = [...data.values()].reduce((sum, value) => sum + (value instanceof File ? value.size : 0), 0);
  if (bytes > MAX_FILES_MIB * 2 ** 20) throw new Error(`The files may have ${MAX_FILES_MIB} MiB in all.`);
  const body = new URLSearchParams();
  for (const [name, value] of data) {
    if (!(value instanceof File)) body.append(name, value);
    else if (value.name) body.append(name, await encoded(value));
  }
  return body;
}

/** @param {HTMLFormElement} form */
const onceKey = (form) => `once ${form.getAttribute("id")} ${form.getAttribute("action")}`;

/**
 * Lets the server know a form that is sent again, as after a reload that hid its success.
 * @param {HTMLFormElement} form
 */
function onceOf(form) {
  const once = sessionStorage.getItem(onceKey(form)) ?? crypto.randomUUID();
  remember(onceKey(form), once);
  return once;
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function post(form, button) {
  if (form.ariaBusy) return;
  const address = button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "";
  const data = new FormData(form, button);
  const sent = new Map(fieldsOf(form).map((field) => [field, valueOf(field)]));
  const question = button?.dataset.confirm ?? form.dataset.confirm;
  if (question && !(await confirmed(question, (button ?? form).textContent ?? ""))) return;
  if (form.hasAttribute("id")) data.set("once", onceOf(form));
  const problem = form.querySelector("output");
  const from = location.pathname;
  form.ariaBusy = "true";
  problem?.replaceChildren();
  try {
    const response = await request(address, { method: "POST", body: await bodyOf(data) }).catch(() => {
      throw new Error("korch ui did not answer, so this may or may not have been done.");
    });
    if (!response.ok) throw new Error(await response.text());
    /** @type {{note: string, go: string | null}} */
    const done = await response.json();
    remember(onceKey(form), null);
    clearDrafts(sent);
    form.closest("dialog")?.close();
    (form.isConnected ? form : document).dispatchEvent(new CustomEvent("korch:sent", { bubbles: true }));
    if (done.note) toast(done.note);
    // Whoever has gone elsewhere meanwhile is left there.
    await (done.go && from === location.pathname ? go(done.go) : refresh());
  } catch (error) {
    const text = error instanceof Error ? error.message : String(error);
    if (problem?.isConnected && form.checkVisibility()) problem.textContent = text;
    else toast(text, true);
  } finally {
    form.ariaBusy = null;
    showStranded();
  }
}

/** @param {HTMLFormElement} form */
function search(form) {
  const given = [...new FormData(form)].map(([name, value]) => [name, String(value)]).filter(([, value]) => value);
  const query = String(new URLSearchParams(given));
  filter(`${form.getAttribute("action")}${query && "?"}${query}`);
}

document.addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  const method = form.getAttribute("method");
  if (method === "dialog" || event.defaultPrevented) return;
  event.preventDefault();
  if (method === "post") post(form, event.submitter);
  else search(form);
});

document.addEventListener("input", ({ target }) => {
  if (!isField(target) || !target.form) return;
  if (isFilter(target)) return search(target.form);
  remember(onceKey(target.form), null);
  if (!target.form.ariaBusy) target.form.querySelector("output")?.replaceChildren();
});
