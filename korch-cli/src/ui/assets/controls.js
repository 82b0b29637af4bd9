// Keys, dialogs, panels and the theme.

import { items } from "./morph.js";
import { part } from "./notices.js";

const THEME = "korch-theme";

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

/** Goes to the scheme that the system does not have, or back to following the system. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem(THEME) === other) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, other);
  applyTheme();
}

document.addEventListener("click", (event) => {
  const target = /** @type {Element} */ (event.target).closest("button, summary");
  const opens = target?.getAttribute("data-opens");
  if (opens) {
    /** @type {HTMLDialogElement} */ (part(opens)).showModal();
    const field = document.activeElement;
    if (field instanceof HTMLTextAreaElement && field.value === field.defaultValue) field.select();
  } else if (target?.hasAttribute("data-closes")) target.closest("dialog")?.close();
  else if (target?.hasAttribute("data-theme")) switchTheme();
  else if (target?.matches(".choices summary")) {
    setTimeout(() => target.parentElement?.querySelector("textarea")?.focus());
  }
});

document.addEventListener("keydown", (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.defaultPrevented || event.isComposing) return;
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && target instanceof HTMLTextAreaElement) {
    // As Enter does in a field of one line.
    const button = target.form?.querySelector("button:not([type=button])");
    return button instanceof HTMLElement ? button.click() : target.form?.requestSubmit();
  }
  const panel = target.closest("details");
  if (event.key === "Escape" && panel?.open) {
    panel.open = false;
    return panel.querySelector("summary")?.focus();
  }
  const isTyping = target.closest("input:not([type=checkbox]), textarea, select, dialog");
  if (event.key === "Escape" && isTyping && !target.closest("dialog")) {
    // A search box would empty itself.
    event.preventDefault();
    return target.blur();
  }
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "j" || event.key === "k") {
    const all = items();
    const at = all.findLastIndex((item) => item.contains(target));
    return all[Math.max(0, at + (event.key === "j" ? 1 : -1))]?.focus();
  }
  const bound = part("app").querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (bound instanceof HTMLElement) {
    event.preventDefault();
    bound.focus();
    bound.click();
  }
});

document.addEventListener("pointerover", ({ target }) => {
  if (target instanceof HTMLTimeElement) target.title = new Date(target.dateTime).toLocaleString();
});
