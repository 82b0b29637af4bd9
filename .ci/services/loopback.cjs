// Preloaded into the conformance suite, whose servers would listen on every interface.
const dns = require("node:dns");
const net = require("node:net");

/** @type {string} */
const LOOPBACK = "127.0.0.1";

net.Server.prototype.listen = new Proxy(net.Server.prototype.listen, {
  /** @type {(listen: typeof net.Server.prototype.listen, server: net.Server, args: unknown[]) => net.Server} */
  apply(listen, server, [port, ...rest]) {
    const callbacks = rest.filter((arg) => typeof arg === "function");
    return Reflect.apply(listen, server, [Number(port), LOOPBACK, ...callbacks]);
  },
});

// With a host, Node binds only after a lookup, and the suite reads the port straight after `listen`.
dns.lookup = new Proxy(dns.lookup, {
  /** @type {(lookup: typeof dns.lookup, self: unknown, args: [string, dns.LookupOptions?, Function?]) => unknown} */
  apply(lookup, self, args) {
    const [host, options, done] = args;
    if (host === LOOPBACK && options?.all && done) {
      return done(null, [{ address: host, family: 4 }]);
    }
    return Reflect.apply(lookup, self, args);
  },
});
