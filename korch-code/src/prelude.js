/* exported run */

/**
 * @typedef {object} Host
 * @property {(tool: string, args: string) => number} call
 * @property {(line: string) => void} log
 * @property {(value: string) => void} end
 * @property {(why: string) => void} fail
 */

/**
 * Starts a script, and returns the function that gives it a call's result.
 * @param {Host} host
 * @param {string} code
 * @param {number} seed
 * @param {number} now
 */
function run(host, code, seed, now) {
  const { parse: parseJson, stringify, rawJSON } = /** @type {any} */ (JSON);
  const globals = /** @type {any} */ (globalThis);

  // A number would round a 64-bit id to that of another record.
  /** @type {(key: string, value: unknown, context: {source: string}) => unknown} */
  const exact = (_, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  JSON.parse = (text, reviver) => parseJson(text, reviver ?? (/[:,[\s]-?\d{16}|^-?\d{16}/.test(text) ? exact : undefined));
  globals.BigInt.prototype.toJSON = function () {
    return rawJSON(String(this));
  };
  const { parse } = JSON;

  // A Weyl sequence through MurmurHash3's finaliser.
  const next = () => {
    let bits = (seed = (seed + 0x9e3779b9) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return (bits ^ (bits >>> 16)) >>> 0;
  };
  Math.random = () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;

  // The journal's clock, in UTC: a resume may be in another time zone.
  const { UTC, parse: parseDate } = Date;
  const dates = /** @type {any} */ (Date.prototype);
  for (const part of ["FullYear", "Month", "Date", "Hours", "Minutes", "Seconds"]) {
    dates[`get${part}`] = dates[`getUTC${part}`];
    dates[`set${part}`] = dates[`setUTC${part}`];
  }
  dates.getDay = dates.getUTCDay;
  dates.getTimezoneOffset = () => 0;
  dates.toString = dates.toLocaleString = dates.toUTCString;
  dates.toDateString = dates.toLocaleDateString = function () {
    return this.toISOString().slice(0, 10);
  };
  dates.toTimeString = dates.toLocaleTimeString = function () {
    return this.toISOString().slice(11, 19);
  };
  Date.now = () => now;
  Date.parse = (text) => {
    if (/(?:\dZ|UTC?|GMT|[ECMP][SD]T|:\d\d(?:\.\d+)? ?[+-]\d\d:?\d\d)|^\d{4}(?:-\d\d){0,2}$/.test(text)) return parseDate(text);
    return parseDate(/\dT\d/.test(text) ? `${text}Z` : `${text} UTC`);
  };
  /** @param {any[]} args */
  const time = (args) => {
    if (args.length !== 1) return args.length ? Reflect.apply(UTC, null, args) : now;
    const given = typeof args[0] === "object" && args[0] && !(args[0] instanceof Date) ? String(args[0]) : args[0];
    return typeof given === "string" ? Date.parse(given) : given;
  };
  globals.Date = dates.constructor = new Proxy(Date, {
    construct: (target, args, kind) => Reflect.construct(target, [time(args)], kind),
    apply: () => new Date().toString(),
  });

  /** @type {(key: string, value: unknown) => unknown} */
  const plain = (_, value) => {
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    if (value instanceof Promise) return "(a promise: await it)";
    if (typeof value === "string") return value.toWellFormed();
    return value instanceof Error ? String(value) : value;
  };
  /** JSON would make `null`, `{}` or another number of these, which a tool may take at their word.
   * @type {(key: string, value: unknown) => unknown} */
  const checked = (key, value) => {
    if (value instanceof Promise) throw new TypeError(`the argument "${key}" is a promise: await it`);
    if (typeof value === "function") throw new TypeError(`the argument "${key}" is a function`);
    if (typeof value !== "number") return plain(key, value);
    if (!Number.isFinite(value)) throw new TypeError(`the argument "${key}" is ${value}`);
    if (Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < 1e21) {
      throw new TypeError(`the argument "${key}" is too large to be exact: write it as a BigInt, such as 1n`);
    }
    return value;
  };
  /** @param {unknown} value */
  const show = (value) => {
    try {
      if (typeof value === "object" && !(value instanceof Error)) return stringify(value, plain);
    } catch (error) {
      if (!(error instanceof TypeError)) throw error;
      return `(no JSON: ${error.message})`;
    }
    return String(value).toWellFormed();
  };
  /** @param {unknown[]} values */
  const log = (...values) => host.log(values.map(show).join(" "));
  globals.console = { log, info: log, warn: log, error: log, debug: log, table: log, dir: log };

  /** @type {Map<number, {resolve: (value: unknown) => void, reject: (error: Error) => void, error: Error}>} */
  const waiting = new Map();
  /** @param {string} name */
  const tool = (name) => (args = {}) => {
    const json = stringify(args, checked);
    // The error is made here, where its stack has the script's line.
    return new Promise((resolve, reject) => waiting.set(host.call(name, json), { resolve, reject, error: new Error() }));
  };
  globals.tools = new Proxy({}, {
    get: (_, name) => (typeof name === "string" && name !== "then" && name !== "toJSON" ? tool(name) : undefined),
  });

  const body = (async () => {}).constructor;
  (async () => {
    try {
      const value = await body(code)();
      if (typeof value === "function") throw new TypeError("give the body of a function, not a function");
      host.end(value === undefined ? "" : show(value));
    } catch (error) {
      // The function's head takes two lines.
      const line = error instanceof Error && /<input>:(\d+)/.exec(error.stack ?? "");
      const why = error === null ? "out of memory" : show(error);
      host.fail(`the script failed${line ? ` at line ${Number(line[1]) - 2}` : ""}: ${why}`);
    }
  })();

  /** @type {(call: number, text: string, isJson: boolean, code: string | undefined, at: number) => void} */
  return (call, text, isJson, code, at) => {
    now = Math.max(now, at);
    const promise = waiting.get(call);
    waiting.delete(call);
    if (code) return promise?.reject(Object.assign(promise.error, { message: text, code }));
    try {
      promise?.resolve(isJson ? parse(text) : text);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      promise?.resolve(text);
    }
  };
}
