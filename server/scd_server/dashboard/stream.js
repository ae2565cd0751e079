// The page of the chosen stream.

import * as api from "./api.js";
import { ago, isLive } from "./contact.js";
import { byId, html, onClick, show } from "./dom.js";
import { contextItem, eventItem, headline } from "./events.js";
import { count, localMoment } from "./format.js";
import { History, withMeasuredEffects } from "./history.js";
import { dot } from "./marks.js";
import { Timeline } from "./timeline/timeline.js";

const EVENTS_A_PAGE = 30;

// Streams of 0.1.0 have ids that count from 1 in every database.
const isSameStream = (one, other) => one.id === other.id && one.created_at === other.created_at;

export class StreamPage {
  name = null;
  #info = null;
  #history = new History([]);
  #isMissing = false;
  #eventsShown = EVENTS_A_PAGE;
  #timeline = new Timeline(() => this.show());

  constructor() {
    byId("more-events").addEventListener("click", () => {
      this.#eventsShown *= 3;
      this.show();
    });
    byId("dismiss").addEventListener("click", () => this.#notify(null));
    onClick(byId("stream"), "event", (id) => {
      this.#timeline.jumpTo(this.#history.events[id - 1]);
      byId("timeline").scrollIntoView({ block: "nearest" });
    });
  }

  choose(name, range) {
    if (name !== this.name) {
      [this.name, this.#info, this.#isMissing, this.#eventsShown] = [name, null, false, EVENTS_A_PAGE];
      this.#notify(null);
      scrollTo(0, 0);
    }
    this.#timeline.reset(range);
  }

  /** Asks only for what is new, unless contact was lost: the database may then be another, or a restored one. */
  async fetch(wasLive) {
    const [known, events] = [this.#info, this.#history.events];
    const info = this.name === null ? null : await api.stream(this.name);
    if (!info) return { info };
    const goesOn = wasLive && known !== null && isSameStream(known, info) && known.steps <= info.steps;
    const later = await api.events(info, goesOn ? events.length : 0);
    return { info, goesOn, history: goesOn && !later.length ? this.#history : new History([...(goesOn ? events : []), ...later]) };
  }

  take({ info, goesOn, history }) {
    const known = this.#info;
    this.#isMissing = !info;
    if (!info) return;
    if (known && !isSameStream(known, info)) {
      const made = localMoment(info.created_at);
      this.#notify(`This is another stream of the same name, made at ${made}. The one before was deleted, or is in another database.`);
      this.#timeline.reset(null);
    } else if (known && info.steps < known.steps) {
      this.#notify(`This stream went back from ${count(known.steps)} steps to ${count(info.steps)}. Its database was restored.`);
    }
    [this.#info, this.#history] = [info, history];
    this.#timeline.take(info, history, goesOn);
  }

  #notify(words) {
    byId("notice").hidden = words === null;
    show(byId("notice-words"), words);
  }

  show() {
    const info = this.#isMissing ? null : this.#info;
    document.title = this.name === null ? "SCD" : `${this.name} · SCD`;
    byId("stream").hidden = !info;
    byId("absent").hidden = Boolean(info) || this.name === null;
    show(byId("absent"), this.#isMissing ? `There is no stream named "${this.name}".` : "Loading…");
    if (!info) return;

    const { events, changes, revisedBy } = this.#history;
    const measured = (event) => withMeasuredEffects(event, this.#timeline.contexts);
    show(byId("name"), info.name);
    show(byId("about"), about(info));
    show(byId("figures"), Object.entries(figures(info, changes)).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
    byId("latest").hidden = !changes.length;
    show(byId("latest"), changes.slice(-1).map((event) => html("button", { "data-event": event.id }, headline(measured(event), info.layout))));

    const item = (event) => eventItem(measured(event), info.layout, revisedBy.get(event.id), event.id === this.#timeline.chosen?.id);
    const quiet = info.armed ? "No change so far." : "None yet. The stream is too young or too unsettled to judge.";
    showList("events", events.slice(-this.#eventsShown).reverse().map(item), quiet);
    byId("more-events").hidden = events.length <= this.#eventsShown;
    showList("contexts", this.#timeline.contexts.map(contextItem), info.steps ? "Loading…" : "The first step starts context 0.");
    this.#timeline.show();
  }
}

function showList(id, items, whenEmpty) {
  show(byId(id), items.length ? items : html("li", { class: "muted" }, whenEmpty));
}

function about({ settings, layout }) {
  const promise = `at most one false alarm in ${count(settings.false_alarm_every)} steps`;
  return `${form(layout)} · ${settings.method === "evidence" ? promise : `method ${settings.method}`}`;
}

function form(layout) {
  if (!layout) return "No steps yet";
  const isDiscrete = layout.kind === "discrete";
  if (layout.columns.includes("next_states")) return isDiscrete ? "Discrete transitions" : "Continuous transitions";
  const channels = layout.state_width || layout.action_width;
  return isDiscrete ? "A sequence of symbols" : channels > 1 ? `A series of ${channels} channels` : "A series";
}

function figures(info, changes) {
  const hasRivals = info.candidates.some((context) => context !== info.context);
  return {
    State: !isLive() ? "Unknown" : !info.armed ? "Still learning" : hasRivals ? "Deciding" : "Watching",
    "Active context": [dot(info.context), String(info.context)],
    Changes: count(changes.length),
    Score: info.score.toFixed(2),
    Steps: count(info.steps),
    "Last step": info.steps ? ago(info.updated_at) : "none",
  };
}
