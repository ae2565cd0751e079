// Keeps the page in step with the server.

import * as api from "./api.js";
import * as contact from "./contact.js";
import { byId } from "./dom.js";
import { readLink, replaceLink } from "./link.js";
import { StreamPage } from "./stream.js";
import { StreamList } from "./streams.js";

const POLL_MS = 1000;

const list = new StreamList(refresh);
const page = new StreamPage();
let screen = null;
let round = 0; // an answer that comes after a newer round began is dropped
let timer;

async function refresh() {
  clearTimeout(timer);
  const [mine, query, wasLive] = [++round, list.query, contact.isLive()];
  try {
    const [listing, news] = await Promise.all([api.streams(query), page.fetch(wasLive)]);
    if (mine !== round) return;
    contact.noteAnswer();
    list.take(query, listing);
    page.take(news);
    screen = listing.streams.length || query.search ? "workspace" : "empty";
    // A phone has room for the list or for a stream, and begins with the list.
    if (page.name === null && listing.streams.length && !matchMedia("(max-width: 800px)").matches) {
      replaceLink(listing.streams[0].name);
      return followLink();
    }
  } catch (error) {
    if (mine !== round) return;
    if (error.status === 401) return askForToken();
    // A 404 is a stream that went between two requests, and the next round will say so.
    if (error.status !== 404) contact.noteTrouble(error instanceof api.Refusal ? `The server says: ${error.message}` : "");
  }
  if (!document.hidden) timer = setTimeout(refresh, POLL_MS);
  display();
}

function display() {
  for (const id of ["sign-in", "empty", "workspace"]) byId(id).hidden = id !== screen;
  byId("workspace").classList.toggle("chosen", page.name !== null);
  byId("token-hint").hidden = !api.hasToken();
  contact.showContact(screen === "sign-in");
  list.show(page.name);
  page.show();
}

function followLink() {
  const { name, range } = readLink();
  page.choose(name, range);
  display();
  refresh();
}

function askForToken() {
  screen = "sign-in";
  contact.noteTrouble("");
  display();
  byId("refused").hidden = !api.hasToken();
  byId("token").focus();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  api.setToken(byId("token").value);
  byId("token").value = "";
  refresh();
});
addEventListener("hashchange", followLink);
document.addEventListener("visibilitychange", () => {
  display();
  refresh();
});
// A server that hangs gives no failure to wait for.
setInterval(() => contact.isLive() || document.hidden || display(), POLL_MS / 2);
for (const place of document.querySelectorAll(".address")) place.textContent = api.address;
followLink();
