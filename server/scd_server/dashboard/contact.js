// Whether what the page shows is live, and the notice when it is not.

import { now } from "./api.js";
import { byId, show } from "./dom.js";
import { duration, localMoment } from "./format.js";

const SILENCE_MS = 4000;
const JUST_NOW_MS = 5000;

let lastAnswer = null;
let trouble = null;
const opened = Date.now();

export const isLive = () => trouble === null && lastAnswer !== null && Date.now() - lastAnswer < SILENCE_MS;

export function noteAnswer() {
  [lastAnswer, trouble] = [Date.now(), null];
}

export function noteTrouble(words) {
  trouble = words;
}

/** How long ago a time of the server's was. A page that is not live cannot say, and gives the time itself. */
export function ago(iso) {
  const age = now() - Date.parse(iso);
  return !isLive() ? `at ${localMoment(iso)}` : age < JUST_NOW_MS ? "just now" : `${duration(age)} ago`;
}

export function showContact(isLocked) {
  const isStale = !isLocked && !isLive() && (trouble !== null || Date.now() - (lastAnswer ?? opened) >= SILENCE_MS);
  document.body.classList.toggle("stale", isStale);
  byId("status").className = isStale ? "lost" : isLive() ? "live" : "";
  show(byId("status"), isLocked ? "Locked" : isStale ? "Not live" : isLive() ? "Live" : "Connecting");
  byId("trouble").hidden = !isStale;
  const shown = lastAnswer === null ? "" : ` This is how things stood at ${localMoment(lastAnswer)}.`;
  show(byId("trouble"), isStale && `${trouble || "No answer from the server"}.${shown} Retrying.`);
}
