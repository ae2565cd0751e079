// The server's routes. Addresses are relative, so the page also works under a proxy's prefix.

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const PATIENCE_MS = 30_000;
let serverAhead = 0;

export const address = new URL(".", location.href).href.replace(/\/$/, "");
export const hasToken = () => sessionStorage.getItem("token") !== null;
export const setToken = (token) => sessionStorage.setItem("token", token.trim());
/** By the server's clock, which the browser's need not agree with. */
export const now = () => Date.now() + serverAhead;

// The server reads %1F as a slash, and proxies leave it be.
const path = (name) => `streams/${encodeURIComponent(name).replaceAll("%2F", "%1F")}`;

// Symbols may be 64-bit integers, which a Number would round.
const exactly = (_, value, { source } = {}) =>
  typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;

async function get(route, query = {}) {
  const token = sessionStorage.getItem("token") ?? "";
  if (/[^ -~]/.test(token)) throw new Refusal(401, "a token is ASCII text");
  const given = Object.entries(query).flatMap(([name, value]) => [value ?? []].flat().map((one) => [name, one]));
  const reply = await fetch(`v1/${route}?${new URLSearchParams(given)}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    cache: "no-store",
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  serverAhead = Date.parse(reply.headers.get("Date")) - Date.now() || 0;
  const body = JSON.parse(await reply.text(), exactly);
  if (!reply.ok) throw new Refusal(reply.status, body.error.message);
  return body;
}

/** Null if there is none of that name. */
export async function stream(name) {
  try {
    return await get(path(name));
  } catch (error) {
    if ([404, 413, 422].includes(error.status)) return null;
    throw error;
  }
}

// The id keeps a namesake from answering.
const part = ({ name, id }, route, query) => get(`${path(name)}/${route}`, { ...query, stream_id: id });

export const scores = (info, range) => part(info, "scores", range);
export const trace = (info, query) => part(info, "trace", query);
export const contexts = async (info) => (await part(info, "contexts")).contexts;

export async function events(info, after) {
  const found = [];
  while (after !== null && after < info.events) {
    const page = await part(info, "events", { after });
    found.push(...page.events);
    after = page.next;
  }
  return found.filter(({ id }) => id <= info.events);
}

/** The first `count` streams, and whether there are more. */
export async function streams({ search, order, count }) {
  const found = new Map(); // a stream may move from one page to another between requests
  let after = null;
  do {
    const page = await get("streams", { search, order, after, limit: Math.min(count - found.size, 1000) });
    for (const one of page.streams) found.set(one.name, one);
    after = page.next;
  } while (after !== null && found.size < count);
  return { streams: [...found.values()], more: after !== null };
}
