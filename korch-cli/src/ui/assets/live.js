// The one stream that brings the page at the address, and each later version of it.

import { draw } from "./morph.js";
import { part } from "./notices.js";
import { request } from "./server.js";

const RETRY_MS = 1000;

/** Addresses that differ in more than their path and `id` show one page in different ways. */
export const pageOf = () => `${location.pathname} ${new URLSearchParams(location.search).get("id")}`;

let shownPage = part("app").firstChild ? pageOf() : "";
let stream = new AbortController();
let retryTimer = 0;
let setsFilters = false;
/** @type {(() => void)[]} */
const waiting = [];

/** @param {ReadableStream<BufferSource>} body */
async function* linesOf(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = read.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    yield* lines;
  }
}

/**
 * @param {AbortController} own
 * @param {AbortController} former
 */
async function listen(own, former) {
  const options = { signal: own.signal, headers: { "X-Korch-Live": "1" } };
  // The former stream stays until now, so that the server goes on following its runs.
  const response = await request(location.origin + location.pathname + location.search, options).catch((error) => {
    former.abort();
    throw error;
  });
  if (own !== stream || !response.ok) former.abort();
  if (own !== stream) return;
  part("app").hidden = response.status === 401;
  part("locked").hidden = response.status !== 401;
  if (!response.ok || !response.body) return;
  for await (const line of linesOf(response.body)) {
    former.abort();
    if (own !== stream) continue;
    part("offline").hidden = true;
    try {
      draw(JSON.parse(line), { isNewPage: shownPage !== pageOf(), setsFilters });
    } catch (error) {
      reportError(error);
    }
    [shownPage, setsFilters] = [pageOf(), false];
    for (const resolve of waiting.splice(0)) resolve();
    if (document.hidden) own.abort();
  }
}

/**
 * Asks for the page at the address anew.
 * @param {{isArrival?: boolean}} [how] on arrival, the filters take the address's values
 * @returns {Promise<void>} once it is on show, or cannot be had
 */
export function refresh({ isArrival = false } = {}) {
  const [former, own] = [stream, new AbortController()];
  stream = own;
  setsFilters ||= isArrival;
  clearTimeout(retryTimer);
  own.signal.addEventListener("abort", () => former.abort());
  const ended = () => {
    if (own !== stream) return;
    for (const resolve of waiting.splice(0)) resolve();
    if (own.signal.aborted) return;
    part("offline").hidden = !part("locked").hidden;
    retryTimer = setTimeout(refresh, RETRY_MS);
  };
  listen(own, former).then(ended, ended);
  return new Promise((resolve) => waiting.push(resolve));
}

// A browser has six connections to a host, for all its tabs.
document.addEventListener("visibilitychange", () => (document.hidden ? stream.abort() : refresh()));
