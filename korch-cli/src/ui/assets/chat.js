// A chat's keys and attachments, and a view that follows its end.

import { saveDraft } from "./drafts.js";

/** How near the end counts as being there, in pixels. */
const NEAR = 24;
const root = document.documentElement;

const composer = () => /** @type {HTMLFormElement | null} */ (document.querySelector("form.composer"));
const focusMessage = () => composer()?.querySelector("textarea")?.focus({ preventScroll: true });

/** @param {Event} event @param {string} selector */
const within = ({ target }, selector) => (target instanceof Element ? target.closest(selector) : null);

let isFollowing = true;
let lastTop = 0;

const isAtEnd = () => root.scrollHeight - scrollY - innerHeight <= NEAR;

/** @param {boolean} follows */
function setFollowing(follows) {
  isFollowing = follows;
  root.classList.toggle("behind", !follows);
}

/** The page grows by itself, so only a move upwards is the person's leaving the end. */
function noteScroll() {
  if (isAtEnd() || scrollY < lastTop) setFollowing(isAtEnd());
  lastTop = scrollY;
}

function follow() {
  if (!isFollowing || !document.getElementById("chat")) return;
  scrollTo(0, root.scrollHeight);
  lastTop = scrollY;
}

function goToEnd() {
  setFollowing(true);
  follow();
}

addEventListener("scroll", noteScroll);
document.addEventListener("korch:drawing", noteScroll);
new ResizeObserver(follow).observe(document.body);

/** @type {Map<string, File[]>} by the id of their form */
const attached = new Map();
/** @type {File[]} */
let onTheirWay = [];

const files = () => attached.get(composer()?.id ?? "") ?? [];

function drawFiles() {
  const chips = files().map((file) => {
    const remove = Object.assign(document.createElement("button"), { type: "button", textContent: `${file.name} ×` });
    remove.ariaLabel = `Remove ${file.name}`;
    remove.onclick = () => setFiles(files().filter((other) => other !== file));
    const chip = document.createElement("li");
    chip.append(remove);
    return chip;
  });
  document.getElementById("attached")?.replaceChildren(...chips);
}

/** @param {File[]} chosen */
function setFiles(chosen) {
  const form = composer();
  if (!form) return;
  attached.set(form.id, chosen);
  drawFiles();
  const box = form.querySelector("textarea");
  // It is another message now, and so needs another id.
  box?.dispatchEvent(new Event("input", { bubbles: true }));
  box?.focus();
}

/**
 * @param {Event} event
 * @param {FileList | null | undefined} more
 */
function attach(event, more) {
  if (!more?.length || !composer()) return;
  event.preventDefault();
  setFiles([...files(), ...more]);
}

document.addEventListener("paste", (event) => {
  // A spreadsheet offers a picture of the cells beside their text.
  if (!event.clipboardData?.getData("text/plain")) attach(event, event.clipboardData?.files);
});
document.addEventListener("drop", (event) => attach(event, event.dataTransfer?.files));
document.addEventListener("dragover", (event) => {
  if (composer() && event.dataTransfer?.types.includes("Files")) event.preventDefault();
});
document.addEventListener("change", (event) => {
  const picker = within(event, "#picker");
  if (!(picker instanceof HTMLInputElement)) return;
  attach(event, picker.files);
  picker.value = "";
});

document.addEventListener("formdata", (event) => {
  if (event.target !== composer()) return;
  onTheirWay = files();
  for (const file of onTheirWay) /** @type {FormDataEvent} */ (event).formData.append("files", file);
});

document.addEventListener("korch:sent", (event) => {
  if (within(event, ".composer") || event.target === document) {
    for (const [form, held] of attached) attached.set(form, held.filter((file) => !onTheirWay.includes(file)));
    drawFiles();
  }
  if (!within(event, ".composer, .turn, #stopping, #left")) return;
  // Of several cards, the next one gets the focus.
  if (within(event, ".pause") && document.querySelectorAll(".pause").length > 1) return;
  goToEnd();
  focusMessage();
});

/** @type {{text: string, files: File[]} | null} what was written while a chat's first message was on its way */
let carried = null;

document.addEventListener("korch:sent", (event) => {
  const box = within(event, "#chats .composer")?.querySelector("textarea");
  if (box) document.addEventListener("korch:drawing", () => carry(box), { once: true });
});

/** @param {HTMLTextAreaElement} box that of a new chat, whose own page may now be coming */
function carry(box) {
  if (location.pathname !== "/chat") return;
  carried = { text: box.value, files: files() };
  attached.delete(box.form?.id ?? "");
  box.value = "";
  saveDraft(box);
}

function putDown() {
  const box = composer()?.querySelector("textarea");
  if (!carried || !box) return;
  box.value += carried.text;
  setFiles([...files(), ...carried.files]);
  carried = null;
}

document.addEventListener("korch:drawn", (event) => {
  if (/** @type {CustomEvent<{isNewPage: boolean}>} */ (event).detail.isNewPage) {
    setFollowing(true);
    putDown();
    // After the focus that each new page gets.
    setTimeout(focusMessage);
  }
  if (document.getElementById("attached")?.childElementCount !== files().length) drawFiles();
  follow();
});

document.addEventListener("click", (event) => {
  if (within(event, "#attach")) document.getElementById("picker")?.click();
  else if (within(event, "#to-end")) goToEnd();
  else if (within(event, "#earlier, #turns summary")) {
    // What unfolds is to be read from its top.
    setFollowing(false);
    const box = within(event, ".rewrite")?.querySelector("textarea");
    setTimeout(() => {
      box?.focus();
      box?.setSelectionRange(box.value.length, box.value.length);
      within(event, ".choices details")?.scrollIntoView({ block: "nearest" });
      if (!within(event, "#earlier")) noteScroll();
    });
  }
});

document.addEventListener(
  "keydown",
  (event) => {
    const box = within(event, ".composer textarea, .rewrite textarea");
    // Safari ends a composition before it tells of the Enter that did so, and gives that this code.
    const isComposing = event.isComposing || event.keyCode === 229;
    // A touch keyboard has no Shift-Enter.
    const breaksLine = event.shiftKey || (matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey);
    if (!(box instanceof HTMLTextAreaElement) || event.key !== "Enter" || isComposing || breaksLine) return;
    event.preventDefault();
    if (box.value.trim() || files().length) box.form?.requestSubmit();
  },
  true,
);
