// Selecting cards, and keeping one that ends while someone is at work on it.

import { clearDrafts, fieldsOf, isEdited, restoreDrafts, saveDraft, valueOf } from "./drafts.js";
import { items } from "./morph.js";
import { request } from "./server.js";

const cards = () => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(".pause")]);
const boxes = () => /** @type {HTMLInputElement[]} */ ([...document.querySelectorAll(".pick:enabled")]);

/** @param {Element} card */
const typedIn = (card) => [...card.querySelectorAll("form")].flatMap(fieldsOf).filter(isEdited);

/** @type {WeakSet<Element>} */
const decidedHere = new WeakSet();

function count() {
  const [all, label] = [document.getElementById("pick-all"), document.getElementById("picked")];
  if (!(all instanceof HTMLInputElement && label)) return;
  const picked = boxes().filter((box) => box.checked).length;
  all.checked = picked > 0 && picked === boxes().length;
  all.indeterminate = picked > 0 && !all.checked;
  label.textContent = picked ? `${picked} selected` : "Select all";
  for (const button of all.form?.querySelectorAll("button") ?? []) {
    button.disabled = !picked;
    button.dataset.confirm = `${button.textContent} the ${picked} that you have selected?`;
  }
}

/** @param {HTMLElement} card */
function close(card) {
  clearDrafts(new Map(typedIn(card).map((field) => [field, valueOf(field)])));
  const next = items()[items().indexOf(card) + 1];
  card.remove();
  (next ?? items().at(-1) ?? document.querySelector("main"))?.focus();
}

/**
 * @param {string} address of a pause
 * @returns {Promise<string>} empty while it is open
 */
async function endingAt(address) {
  const response = await request(address);
  if (!response.ok && response.status !== 404) throw new Error(response.statusText);
  return response.text();
}

/** @param {HTMLElement} card one that the page no longer has */
async function explain(card) {
  const ending = await endingAt(card.dataset.ending ?? "");
  if (!card.closest(".gone") || card.matches(".ended")) return;
  card.classList.toggle("ended", Boolean(ending));
  for (const button of card.querySelectorAll(".choices button")) button.toggleAttribute("disabled", Boolean(ending));
  const words = ending ? `${ending} Nothing more is sent from this card.` : "This is still open, on another page.";
  if (card.querySelector(".ending p")?.textContent === words) return;
  const notice = Object.assign(document.createElement("section"), { className: "ending", role: "alert" });
  notice.append(Object.assign(document.createElement("p"), { textContent: words }));
  if (ending) notice.append(Object.assign(document.createElement("button"), { textContent: "Close", onclick: () => close(card) }));
  card.querySelector(".ending")?.remove();
  card.querySelector(".choices")?.before(notice);
}

/**
 * Brings back a draft whose card has ended while the person was on another page.
 * @param {string} key
 */
async function bringBack(key) {
  const [, id, pause, run] = /^draft ((?:reject|answer|edit)-(\w+)-(.*)) text $/.exec(key) ?? [];
  if (!id) return;
  const address = `/run/pause?${new URLSearchParams({ id: run, pause })}`;
  if (document.getElementById(id) || !(await endingAt(address)) || document.getElementById(id)) return;
  const blank = /** @type {HTMLTemplateElement | null} */ (document.querySelector("#ended-card"));
  const card = blank?.content.firstElementChild?.cloneNode(true);
  if (!(card instanceof HTMLElement)) return;
  Object.assign(card, { id: `ended-${id}` }).dataset.ending = address;
  card.querySelector("form")?.setAttribute("id", id);
  Object.assign(card.querySelector("a") ?? {}, { href: `/run?${new URLSearchParams({ id: run })}`, textContent: run });
  document.getElementById("pauses")?.prepend(card);
  restoreDrafts(card);
  await explain(card);
}

function bringBackAll() {
  if (!document.getElementById("ended-card")) return;
  // The next visit asks again.
  for (const key of Object.keys(sessionStorage)) bringBack(key).catch(() => {});
}

document.addEventListener("korch:drawing", () => {
  for (const card of cards()) {
    const isAtWork = typedIn(card).length > 0 || card.querySelector("[aria-busy], .problem:not(:empty)") !== null;
    card.toggleAttribute("data-stays", isAtWork && !decidedHere.has(card));
  }
});

document.addEventListener("korch:drawn", (event) => {
  if (event instanceof CustomEvent && event.detail.isNewPage) bringBackAll();
  for (const card of cards().filter((it) => it.closest(".gone") && !it.matches(".ended"))) {
    card.querySelector(".pick")?.setAttribute("disabled", "");
    // The next update asks again.
    explain(card).catch(() => {});
  }
  count();
});

document.addEventListener("korch:sent", ({ target }) => {
  const card = target instanceof Element && target.closest(".pause");
  if (card) decidedHere.add(card);
  // Its buttons are about to be disabled, and that would drop the focus.
  if (target instanceof Element && target.id === "many") (cards()[0] ?? document.querySelector("main"))?.focus();
});

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement && target.id === "pick-all") {
    for (const box of boxes()) {
      box.checked = target.checked;
      saveDraft(box);
    }
  }
  count();
});

document.addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
  if (key !== "x" || ctrlKey || metaKey || altKey || !(target instanceof Element) || target.closest("form")) return;
  boxes().find((box) => target.closest(".pause")?.contains(box))?.click();
});

// A page that came with its document has not been drawn.
bringBackAll();
