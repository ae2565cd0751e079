// Keeps the page in step with the server.

import * as api from "./api.js";
import { byId, setText } from "./dom.js";
import { link, showStream, showStreams } from "./views.js";

const POLL_MS = 1000;
const STREAMS_A_PAGE = 100;
const EVENTS_A_PAGE = 30;

let streamsShown = STREAMS_A_PAGE;
let eventsShown = EVENTS_A_PAGE;
let current = null; // all that is known of the chosen stream
let round = 0; // an answer that comes after a newer round began is dropped
let timer;

async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  try {
    const filter = byId("filter").value;
    const listing = await api.streams(filter, streamsShown);
    const name = new URLSearchParams(location.hash.slice(1)).get("stream") || listing.streams[0]?.name;
    const stream = name === undefined ? null : await load(name);
    if (mine !== round) return;
    display(listing, filter, name, stream);
    setStatus("live", "Live");
  } catch (error) {
    if (mine !== round) return;
    if (error.status === 401) return askForToken();
    setStatus("lost", error instanceof api.Refusal ? error.message : "No answer from the server. Retrying");
  }
  if (!document.hidden) timer = setTimeout(refresh, POLL_MS);
}

/** Fetches only what has changed. Null if there is no such stream. */
async function load(name) {
  try {
    const info = await api.stream(name);
    const isSame = current?.info.name === name && current.info.id === info.id && current.info.steps <= info.steps;
    const known = isSame ? current : null;
    if (known?.info.steps === info.steps) return known;
    const before = known?.events ?? [];
    const after = before.at(-1)?.id ?? 0;
    const [events, contexts, curve] = await Promise.all([
      info.events > after ? api.events(name, after) : [],
      api.contexts(name),
      api.scores(name),
    ]);
    // The stream may have moved on between these requests.
    const cut = curve.steps.filter((step) => step < info.steps);
    return {
      info,
      contexts,
      events: before.concat(events.filter((event) => event.id <= info.events)),
      curve: { steps: cut, scores: curve.scores.slice(0, cut.length) },
    };
  } catch (error) {
    if ([404, 413, 422].includes(error.status)) return null;
    throw error;
  }
}

function display(listing, filter, name, stream) {
  reveal(listing.streams.length || filter ? "workspace" : "empty");
  showStreams(listing, name);
  byId("stream").hidden = stream === null;
  byId("missing").hidden = stream !== null || name === undefined;
  setText(byId("missing"), `There is no stream named "${name}".`);
  document.title = stream ? `${name} · SCD` : "SCD";
  const isNews = stream !== current;
  current = stream;
  if (stream) history.replaceState(null, "", link(name));
  if (isNews) redraw();
}

function redraw() {
  if (current) showStream(current, eventsShown);
}

function reveal(chosen) {
  for (const id of ["sign-in", "empty", "workspace"]) byId(id).hidden = id !== chosen;
}

function setStatus(state, text) {
  byId("status").className = state;
  setText(byId("status"), text);
}

function askForToken() {
  current = null;
  reveal("sign-in");
  setStatus("", "Locked");
  byId("refused").hidden = !api.hasToken();
  byId("token").focus();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  api.setToken(byId("token").value);
  byId("token").value = "";
  refresh();
});
byId("more-streams").addEventListener("click", () => {
  streamsShown += STREAMS_A_PAGE;
  refresh();
});
byId("more-events").addEventListener("click", () => {
  eventsShown *= 3;
  redraw();
});
addEventListener("hashchange", () => {
  eventsShown = EVENTS_A_PAGE;
  refresh();
});
byId("filter").addEventListener("input", refresh);
document.addEventListener("visibilitychange", refresh);
new ResizeObserver(redraw).observe(byId("chart"));
for (const place of document.querySelectorAll(".address")) place.textContent = api.address;
refresh();
