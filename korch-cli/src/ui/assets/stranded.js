// Shows typed text whose field an update has taken off the page.

import { isField, keyOf, remember } from "./drafts.js";
import { part } from "./notices.js";

const TEXTS = "textarea, input:not([type]), input[type=text]";

/** @type {Map<string, {form: HTMLFormElement | null, hadFocus: boolean}>} by their drafts' keys */
const watched = new Map();
let address = location.href;

/** The page's text fields, by their drafts' keys. */
const fields = () => new Map([...part("app").querySelectorAll(TEXTS)].filter(isField).map((it) => [keyOf(it), it]));

/**
 * @param {string} key
 * @param {string} draft
 */
function show(key, draft) {
  const notice = Object.assign(document.createElement("section"), { className: "card", role: "alert" });
  const words = "The page has changed, and this was not sent.";
  const box = Object.assign(document.createElement("textarea"), { value: draft, rows: 3, ariaLabel: "Your text" });
  const close = Object.assign(document.createElement("button"), { textContent: "Discard" });
  box.oninput = () => remember(key, box.value);
  close.onclick = () => {
    remember(key, null);
    notice.remove();
    document.querySelector("main")?.focus({ preventScroll: true });
  };
  notice.dataset.draft = key;
  notice.append(Object.assign(document.createElement("p"), { textContent: words }), box, close);
  part("stranded").append(notice);
  return box;
}

/** Called after each update, and when a form has its answer. */
export function showStranded() {
  const present = fields();
  for (const notice of part("stranded").querySelectorAll("section")) {
    if (present.has(notice.dataset.draft ?? "")) notice.remove();
  }
  for (const [key, { form, hadFocus }] of watched) {
    // Its text may be what is on its way.
    if (form?.ariaBusy && !present.has(key)) continue;
    watched.delete(key);
    const draft = sessionStorage.getItem(key);
    if (!draft || present.has(key)) continue;
    const box = show(key, draft);
    // Or the rest of the sentence would be taken for shortcuts.
    if (hadFocus) box.focus();
  }
}

document.addEventListener("korch:drawing", () => {
  // What the person has left behind is there again when they come back.
  const hasMoved = address !== location.href;
  address = location.href;
  for (const [key, field] of hasMoved ? [] : fields()) {
    // A card keeps its own text.
    if (key && !field.closest(".pause")) watched.set(key, { form: field.form, hadFocus: field === document.activeElement });
  }
});

document.addEventListener("korch:drawn", showStranded);
