// The page's address names the chosen stream, and the steps in view.

export const link = (stream, range) => `#${new URLSearchParams({ stream, ...range })}`;

export function readLink() {
  const query = new URLSearchParams(location.hash.slice(1));
  const [start, stop] = ["start", "stop"].map((name) => Number(query.get(name)));
  return { name: query.get("stream") || null, range: stop > start ? { start, stop } : null };
}

export function replaceLink(stream, range) {
  if (location.hash !== link(stream, range)) history.replaceState(null, "", link(stream, range));
}
