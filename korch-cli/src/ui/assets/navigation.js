// Links, Back and Forward, and where each address was scrolled to.

import { remember } from "./drafts.js";
import { pageOf, refresh } from "./live.js";
import { toast } from "./notices.js";
import { isOwn, request } from "./server.js";

const here = () => location.pathname + location.search;

/** The address whose page is on show. There is none between two pages. */
let shown = "";
let arrivals = 0;

function leave() {
  if (shown) {
    remember(`scroll ${shown}`, String(scrollY));
    remember(`last ${shown.split("?")[0]}`, shown);
  }
  shown = "";
}

/**
 * Shows the page at the address.
 * @param {() => void} [place] scrolls it; by default to where it was left
 */
export async function arrive(place = scrollBack) {
  const own = ++arrivals;
  await refresh({ isArrival: true });
  if (own !== arrivals) return;
  shown = here();
  place();
}

const scrollToHash = () => document.getElementById(location.hash.slice(1))?.scrollIntoView();

function scrollBack() {
  const top = sessionStorage.getItem(`scroll ${here()}`);
  if (top === null) scrollToHash();
  else scrollTo(0, Number(top));
}

/**
 * @param {string} address
 * @param {{isReturn?: boolean, toTop?: boolean}} [how]
 */
export function go(address, { isReturn = false, toTop = false } = {}) {
  const [page, href] = [pageOf(), location.href];
  leave();
  if (new URL(address, href).href !== href) history.pushState(null, "", address);
  remember(`last ${location.pathname}`, here());
  return arrive(() => {
    const isNewPage = pageOf() !== page;
    if (isNewPage || toTop) {
      // A page that scrolls itself, as a chat does, says so.
      if (!document.querySelector("[data-scrolls]")) scrollTo(0, 0);
      const first = document.querySelector("main [autofocus]:not(dialog *)") ?? document.querySelector("main");
      if (first instanceof HTMLElement) first.focus({ preventScroll: true });
    }
    if (isReturn) scrollBack();
    else scrollToHash();
  });
}

/** @param {string} address the same page with another filter, which takes this one's place in the history */
export function filter(address) {
  history.replaceState(null, "", address);
  shown = here();
  return refresh();
}

/** @param {HTMLAnchorElement} link */
async function download(link) {
  const response = await request(link.href);
  if (!response.ok) return toast(await response.text(), true);
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: link.download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

document.addEventListener("click", (event) => {
  const link = /** @type {Element} */ (event.target).closest("a[href]");
  const address = link?.getAttribute("href") ?? "";
  // Any other origin is the browser's to open, and never sees the token.
  if (!link || event.defaultPrevented || !isOwn(address) || link.hasAttribute("target")) return;
  if (link instanceof HTMLAnchorElement && link.download) {
    event.preventDefault();
    download(link).catch((error) => toast(String(error), true));
  } else if (!(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    const isReturn = link.matches(".crumbs a");
    const last = isReturn && sessionStorage.getItem(`last ${address}`);
    go(last || address, { isReturn, toTop: link.matches("#pager a") });
  }
});

history.scrollRestoration = "manual";
addEventListener("pagehide", leave);
addEventListener("pageshow", ({ persisted }) => persisted && arrive());
addEventListener("popstate", () => {
  leave();
  arrive();
});
