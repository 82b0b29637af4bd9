// The behaviour of all four pages. It moves and hides elements, and never makes one from text.
"use strict";

const MAX_HIGHLIGHTS = 2000;

/** @type {(selector: string, within?: ParentNode) => HTMLElement[]} */
const all = (selector, within = document) =>
  [...within.querySelectorAll(selector)].filter((found) => found instanceof HTMLElement);

/** @type {(selector: string, action: (element: HTMLElement, event: Event) => void) => void} */
const onClick = (selector, action) =>
  document.addEventListener("click", (event) => {
    const element = event.target instanceof Element && event.target.closest(selector);
    if (element instanceof HTMLElement) action(element, event);
  });

/** @type {(button: HTMLElement) => boolean} */
const press = (button) => {
  button.ariaPressed = String(button.ariaPressed !== "true");
  return button.ariaPressed === "true";
};

const allRows = () => all(".files tbody tr, .lines p[data-level]");

/** Hides the files or log lines that the search and the level buttons leave out. */
function filter() {
  const [search, rows] = [document.querySelector("input#search"), allRows()];
  const wanted = search instanceof HTMLInputElement ? search.value : "";
  const pattern = new RegExp(wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  const muted = all('button[data-level][aria-pressed="false"]').map(({ dataset }) => dataset.level);
  const found = [];
  let shown = 0;
  for (const row of rows) {
    const text = (row.querySelector("button") ?? row).firstChild;
    const match = pattern.exec(text?.textContent ?? "");
    row.hidden = !match || muted.includes(row.dataset.level);
    if (row.hidden) continue;
    shown += 1;
    if (wanted && text && match && found.length < MAX_HIGHLIGHTS) {
      const [startOffset, endOffset] = [match.index, match.index + match[0].length];
      found.push(new StaticRange({ startContainer: text, startOffset, endContainer: text, endOffset }));
    }
  }
  for (const block of all(".block")) {
    const lines = block.querySelectorAll("p:not([hidden])").length;
    block.style.containIntrinsicBlockSize = `${lines * 20}px`;
  }
  CSS.highlights?.set("found", new Highlight(...found));
  for (const count of all("#count")) {
    const total = (count.dataset.total ??= count.textContent ?? "");
    count.textContent = shown < rows.length ? `${shown} of ${total}` : total;
  }
  for (const none of all("#none")) none.hidden = shown > 0 || rows.length === 0;
}

document.addEventListener("input", filter);

onClick("button[data-level]", (button) => {
  press(button);
  filter();
});

onClick("button[data-sort]", (button) => {
  const [column, key] = [button.closest("th"), button.dataset.sort ?? ""];
  const sign = column?.ariaSort === "ascending" ? -1 : 1;
  for (const other of all("th")) other.ariaSort = null;
  if (column) column.ariaSort = sign > 0 ? "ascending" : "descending";
  /** @type {(row: HTMLElement) => number} */
  const group = (row) => (row.classList.contains("folder") ? 0 : 1);
  const rows = allRows();
  rows.sort((a, b) => group(a) - group(b) || sign * (Number(a.dataset[key]) - Number(b.dataset[key])));
  all(".files tbody")[0]?.replaceChildren(...rows);
  filter();
});

/** MCP-UI's way for a page to ask its host for a tool call. @type {(target?: string) => void} */
let openTarget = (target) =>
  window.parent.postMessage({ type: "tool", payload: { toolName: "scout", params: { target } } }, "*");

onClick("button[data-open]", ({ dataset }) => openTarget(dataset.open));

onClick("#newest", () => all(".lines p:not([hidden])").at(-1)?.scrollIntoView({ block: "end" }));

onClick("#toggle", (button) => {
  const showSource = press(button);
  for (const view of all("#rendered")) view.hidden = showSource;
  for (const view of all("#source")) view.hidden = !showSource;
});

// Hosts put the page in a sandbox, where `navigator.clipboard` is refused and this is not.
onClick("#copy", (button) => {
  /** @type {(event: ClipboardEvent) => void} */
  const supply = (event) => {
    event.clipboardData?.setData("text/plain", JSON.parse(button.dataset.text ?? '""'));
    event.preventDefault();
  };
  document.addEventListener("copy", supply);
  button.textContent = document.execCommand("copy") ? "Copied" : "Not allowed";
  document.removeEventListener("copy", supply);
  setTimeout(() => (button.textContent = "Copy"), 1500);
});
