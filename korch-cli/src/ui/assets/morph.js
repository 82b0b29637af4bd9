// Turns what is on show into new markup, and leaves alone what the person has done to it.

import { isEdited, isField, isFilter, restoreDrafts } from "./drafts.js";
import { part } from "./notices.js";
import { request } from "./server.js";
import { Idiomorph } from "./vendor/idiomorph-0.8.0.js";

const SETTLE_MS = 600;
const app = part("app");

/** @type {WeakSet<EventTarget>} */
const toggled = new WeakSet();
document.addEventListener("toggle", ({ target }) => target && toggled.add(target), true);

/**
 * @param {Node} node
 * @param {Node} fresh
 */
function isKept(node, fresh) {
  if (!(node instanceof HTMLElement && fresh instanceof HTMLElement)) return false;
  const isSame = node.getAttribute("id") === fresh.getAttribute("id") && node.dataset.from === fresh.dataset.from;
  return isSame && "keep" in node.dataset && "keep" in fresh.dataset;
}

/**
 * @param {string} name
 * @param {Element} element
 * @param {"update" | "remove"} change
 * @param {boolean} setsFilters
 */
function mayChange(name, element, change, setsFilters) {
  if (name === "open") return change === "update" && !toggled.has(element);
  if (name === "aria-busy") return !(element instanceof HTMLFormElement);
  const field = element instanceof HTMLOptionElement ? element.closest("select") : element;
  if (!["value", "checked", "selected"].includes(name) || !isField(field) || field.type === "hidden") return true;
  if (element !== field && name === "value") return true;
  return isFilter(field) ? setsFilters : !isEdited(field);
}

/** @param {Node} node */
function mayRemove(node) {
  if (!(node instanceof Element)) return true;
  /** @param {string} selector */
  const has = (selector) => node.matches(selector) || node.querySelector(selector) !== null;
  const field = document.activeElement;
  const isTypedIn = isField(field) && node.contains(field) && isEdited(field) && !isFilter(field);
  // A part of a card gives way to the card's new markup, and its text stays a draft.
  if (!has("[data-stays]") && !(isTypedIn && field.type !== "checkbox" && has("[data-item]"))) return true;
  node.classList.add("gone");
  return false;
}

/**
 * @param {Element} root
 * @param {string} markup of its children
 * @param {boolean} setsFilters
 */
function morph(root, markup, setsFilters) {
  const fresh = Object.assign(document.createElement("template"), { innerHTML: markup });
  Idiomorph.morph(root, [...fresh.content.childNodes], {
    morphStyle: "innerHTML",
    callbacks: {
      beforeNodeMorphed: (node, next) => !isKept(node, next),
      beforeAttributeUpdated: (name, element, change) => mayChange(name, element, change, setsFilters),
      beforeNodeRemoved: mayRemove,
    },
  });
}

export const items = () => /** @type {HTMLElement[]} */ ([...app.querySelectorAll("[data-item]")]);

/** Notes where the focus is. What it returns puts it back, or on the nearest item that is left. */
function holdFocus() {
  const focused = document.activeElement;
  if (!(focused instanceof HTMLElement && app.contains(focused))) return () => {};
  const before = items();
  const own = focused.closest("[data-item]");
  const at = before.findIndex((item) => item === own);
  const heirs = at < 0 ? [] : [...before.slice(at), ...before.slice(0, at).reverse()];
  return () => {
    if (document.activeElement !== document.body) return;
    for (const heir of [focused, ...heirs, ...(own ? items() : []), document.querySelector("main")]) {
      heir?.focus({ preventScroll: true });
      if (document.activeElement === heir) return;
    }
  };
}

let settleTimer = 0;
const cards = () =>
  [...app.querySelectorAll(".pause, .notice, [data-settles]")].map((card) => ({
    card,
    bottom: card.getBoundingClientRect().bottom,
  }));

/**
 * When cards move, a click that was meant for one must not decide another.
 * @param {ReturnType<typeof cards>} before
 */
function settle(before) {
  const now = cards();
  if (before.every(({ card, bottom }, at) => card === now[at]?.card && Math.abs(bottom - now[at].bottom) < 4)) return;
  app.classList.add("settling");
  clearTimeout(settleTimer);
  settleTimer = setTimeout(() => app.classList.remove("settling"), SETTLE_MS);
}

/** @type {WeakMap<HTMLImageElement, string>} */
const loaded = new WeakMap();

/** @param {HTMLImageElement} image */
async function loadImage(image) {
  const address = image.dataset.from;
  if (!address || loaded.get(image) === address) return;
  loaded.set(image, address);
  const blob = await (await request(address)).blob();
  image.addEventListener("load", () => URL.revokeObjectURL(image.src), { once: true });
  image.src = URL.createObjectURL(blob);
}

/** @typedef {{page: string | null, fragments: Record<string, string>}} Update */

/**
 * @param {Update} update
 * @param {{isNewPage?: boolean, setsFilters?: boolean}} [how]
 */
export function draw({ page, fragments }, { isNewPage = false, setsFilters = false } = {}) {
  document.dispatchEvent(new CustomEvent("korch:drawing", { detail: { isNewPage } }));
  if (page !== null) {
    const [before, restoreFocus] = [cards(), holdFocus()];
    if (isNewPage) app.innerHTML = page;
    else morph(app, page, setsFilters);
    restoreDrafts(app);
    if (!isNewPage) {
      settle(before);
      restoreFocus();
    }
    document.title = document.querySelector("main")?.dataset.title ?? "korch";
    for (const image of app.querySelectorAll("img")) loadImage(image).catch(() => loaded.delete(image));
  }
  for (const [id, markup] of Object.entries(fragments)) {
    const place = document.getElementById(id);
    if (place) morph(place, markup, false);
  }
  document.dispatchEvent(new CustomEvent("korch:drawn", { detail: { isNewPage } }));
}
