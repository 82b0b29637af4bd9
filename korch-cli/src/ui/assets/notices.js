// What is said and asked outside the page.

/** @param {string} id of an element that is sure to be there */
export const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

let toastTimer = 0;

/**
 * @param {string} text
 * @param {boolean} [isProblem]
 */
export function toast(text, isProblem = false) {
  Object.assign(part("toast"), { textContent: text, className: isProblem ? "failed" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => part("toast").replaceChildren(), isProblem ? 10000 : 3500);
}

/**
 * @param {string} question
 * @param {string} yes
 * @returns {Promise<boolean>}
 */
export function confirmed(question, yes) {
  const dialog = /** @type {HTMLDialogElement} */ (part("confirm"));
  part("confirm-text").textContent = question;
  part("confirm-yes").textContent = yes;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}
