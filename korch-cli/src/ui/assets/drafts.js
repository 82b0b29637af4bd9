// Keeps what was typed, in this tab's storage, until its form succeeds.

import { toast } from "./notices.js";

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Field */

const FIELDS = "input, textarea, select";

/**
 * @param {unknown} node
 * @returns {node is Field}
 */
export const isField = (node) => node instanceof Element && node.matches(FIELDS);

/**
 * @param {Field} field
 * @returns {field is HTMLInputElement & {type: "checkbox" | "radio"}}
 */
const isBox = (field) => field.type === "checkbox" || field.type === "radio";

/** @param {Field} field */
export const isFilter = (field) => field.form?.getAttribute("method") === "get";

/** @param {Field} field */
export const valueOf = (field) => (isBox(field) ? String(field.checked) : field.value);

/** @param {Field} field */
function defaultOf(field) {
  if (isBox(field)) return String(field.defaultChecked);
  if (!(field instanceof HTMLSelectElement)) return field.defaultValue.replace(/\r\n?/g, "\n");
  return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value ?? "";
}

/** @param {Field} field */
export const isEdited = (field) => valueOf(field) !== defaultOf(field);

/**
 * @param {Field} field
 * @param {string} value
 */
function fill(field, value) {
  if (isBox(field)) field.checked = value === "true";
  else field.value = value;
}

/** @param {Field} field */
export function keyOf(field) {
  const isKept = !["hidden", "password", "file"].includes(field.type) && !field.closest("[data-no-draft]");
  if (!isKept || isFilter(field)) return null;
  if (field.id) return `draft ${field.id}`;
  const form = field.form?.getAttribute("id");
  return form ? `draft ${form} ${field.name} ${isBox(field) ? field.value : ""}` : null;
}

/**
 * Stores a value for this tab, or with null forgets it. False if there is no room.
 * @param {string} key
 * @param {string | null} value
 */
export function remember(key, value) {
  try {
    if (value === null) sessionStorage.removeItem(key);
    else sessionStorage.setItem(key, value);
    return true;
  } catch {
    return false;
  }
}

/** @param {Field} field one that has changed; a module that sets a value calls this */
export function saveDraft(field) {
  const key = keyOf(field);
  if (key && !remember(key, isEdited(field) ? valueOf(field) : null)) {
    remember(key, null);
    toast("This text is too long to be kept if you leave the page.", true);
  }
}

/** @type {WeakMap<Field, string | null>} the draft that each field on the page holds */
const keys = new WeakMap();

/** @param {Element} root */
export function restoreDrafts(root) {
  for (const field of [...root.querySelectorAll(FIELDS)].filter(isField)) {
    const key = keyOf(field);
    if (keys.get(field) === key) continue;
    // An update has put the element to another use.
    if (keys.has(field)) fill(field, defaultOf(field));
    keys.set(field, key);
    const draft = key && sessionStorage.getItem(key);
    if (draft === null) continue;
    fill(field, draft);
    field.closest("details")?.setAttribute("open", "");
  }
}

/** @param {HTMLFormElement} form */
export const fieldsOf = (form) => [...form.elements].filter(isField);

/**
 * Empties the fields of a form that has succeeded, but for what was typed while it was on its way.
 * @param {Map<Field, string>} sent
 */
export function clearDrafts(sent) {
  for (const [field, value] of sent) {
    const now = valueOf(field);
    if (now === value) fill(field, defaultOf(field));
    else if (field instanceof HTMLTextAreaElement && now.startsWith(value)) fill(field, now.slice(value.length));
    saveDraft(field);
  }
}

document.addEventListener("input", ({ target }) => {
  if (!isField(target)) return;
  // The radio button that loses its mark has no event.
  (target.type === "radio" && target.form ? fieldsOf(target.form) : [target]).forEach(saveDraft);
});
