// Requests to the console, which need its token.

const TOKEN = "korch-token";

// Storage belongs to this port alone, which a cookie does not.
const opened = new URL(location.href);
const givenToken = opened.searchParams.get("token");
if (givenToken !== null) {
  if (document.getElementById("app")?.firstChild) localStorage.setItem(TOKEN, givenToken);
  opened.searchParams.delete("token");
  history.replaceState(null, "", opened);
}

/** @param {string} address */
export const isOwn = (address) =>
  URL.canParse(address, location.href) && new URL(address, location.href).origin === location.origin;

/**
 * @param {string} address
 * @param {RequestInit & {headers?: Record<string, string>}} [options]
 */
export async function request(address, options) {
  if (!isOwn(address)) throw new Error(`${address} is not an address of this console`);
  const headers = { ...options?.headers, "X-API-Key": localStorage.getItem(TOKEN) ?? "", "X-Korch-Part": "1" };
  return fetch(address, { ...options, headers });
}
