// The server's routes. Addresses are relative, so the page also works under a proxy's prefix.

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const address = new URL(".", location.href).href.replace(/\/$/, "");
export const hasToken = () => sessionStorage.getItem("token") !== null;
export const setToken = (token) => sessionStorage.setItem("token", token.trim());

// The server reads %1F as a slash, and proxies leave it be.
const path = (name) => `streams/${encodeURIComponent(name).replaceAll("%2F", "%1F")}`;

// Symbols may be 64-bit integers, which a Number would round.
const exactly = (_, value, { source } = {}) =>
  typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;

async function get(route, query = {}) {
  const token = sessionStorage.getItem("token") ?? "";
  if (/[^ -~]/.test(token)) throw new Refusal(401, "a token is ASCII text");
  const given = Object.entries(query).filter(([, value]) => value !== null);
  const reply = await fetch(`v1/${route}?${new URLSearchParams(given)}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    cache: "no-store",
    signal: AbortSignal.timeout(60_000),
  });
  const body = JSON.parse(await reply.text(), exactly);
  if (!reply.ok) throw new Refusal(reply.status, body.error.message);
  return body;
}

export const stream = (name) => get(path(name));
export const scores = (name) => get(`${path(name)}/scores`);
export const contexts = async (name) => (await get(`${path(name)}/contexts`)).contexts;

export async function events(name, after) {
  const found = [];
  while (after !== null) {
    const page = await get(`${path(name)}/events`, { after });
    found.push(...page.events);
    after = page.next;
  }
  return found;
}

/** The first `count` streams that have `text` in their name, and whether there may be more. */
export async function streams(text, count) {
  const found = [];
  let after = null;
  do {
    const page = await get("streams", { after, limit: text ? 1000 : Math.min(count, 1000) });
    found.push(...page.streams.filter(({ name }) => name.toLowerCase().includes(text.toLowerCase())));
    after = page.next;
  } while (after !== null && found.length < count);
  return { streams: found.slice(0, count), more: after !== null || found.length > count };
}
