// The chart with its controls: what is in view, and which event and channels are chosen.

import { byId, html, onClick, show } from "../dom.js";
import { count, moment, period } from "../format.js";
import { withMeasuredEffects } from "../history.js";
import { replaceLink } from "../link.js";
import { KINDS, icon, kindOf } from "../marks.js";
import { drawChart, drawOverview } from "./chart.js";
import { MOST_LANES, contents, offered, suggested } from "./choice.js";
import { KEYS, watchGestures } from "./gestures.js";
import { holding } from "./lanes.js";
import { Loader } from "./loader.js";
import { View } from "./view.js";

const LEAST_STEPS_AROUND = 200;
const DELAYS_AROUND = 8;
const MARK_REACH = 12; // pixels
const LINK_DELAY_MS = 250; // browsers limit how often the address may change
const CHANGES_THAT_SUGGEST = 10;

export class Timeline {
  chosen = null;
  #view = new View();
  #info = null;
  #history = null;
  #loader = null;
  #linkedRange = null;
  #picked = null; // the lanes, once the reader has picked any
  #pointer = null;
  #drawn = { left: 0, width: 1, marks: [] };
  #frame = null;
  #linkTimer = null;

  constructor(onNews) {
    this.onNews = onNews;
    const [chart, strip] = [byId("chart"), byId("overview")];
    watchGestures(chart, this.#view, {
      shareAt: (event) => this.#shareAt(event),
      moved: () => this.#moved(),
      point: (event) => {
        this.#pointer = event;
        this.show();
      },
      tap: (event) => this.#markAt(event) && this.jumpTo(this.#markAt(event)),
    });
    const scrub = (event) => {
      if (event.buttons !== 1) return;
      strip.setPointerCapture(event.pointerId);
      this.#view.centre(this.#shareAt(event) * this.#view.total);
      this.#moved();
    };
    for (const type of ["pointerdown", "pointermove"]) strip.addEventListener(type, scrub);
    chart.addEventListener("keydown", (event) => {
      if (!Object.hasOwn(KEYS, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      this.#obey(KEYS[event.key]);
    });
    onClick(byId("timeline"), "command", (command) => this.#obey(command));
    onClick(byId("channels"), "lane", (name) => this.#toggle(name));
    new ResizeObserver(() => this.show()).observe(byId("timeline"));
  }

  get contexts() {
    return this.#loader?.contexts ?? [];
  }

  /** Forget the stream. The next to be taken opens on `range`, or whole. */
  reset(range) {
    clearTimeout(this.#linkTimer);
    this.chosen = this.#info = this.#loader = this.#picked = this.#pointer = null;
    this.#linkedRange = range ?? { start: 0, stop: Infinity };
  }

  take(info, history, goesOn) {
    [this.#info, this.#history, this.#view.total] = [info, history, info.steps];
    if (this.#linkedRange) this.#view.set(this.#linkedRange.start, this.#linkedRange.stop);
    this.#linkedRange = null;
    if (!goesOn || !this.#loader) {
      const wanted = () => this.#loader === loader && { info: this.#info, view: this.#view, channels: this.#channels() };
      const loader = (this.#loader = new Loader(wanted, this.onNews));
      this.chosen &&= history.events[this.chosen.id - 1] ?? null;
    }
    this.#loader.catchUp();
  }

  jumpTo(event) {
    this.chosen = event;
    const width = Math.max(DELAYS_AROUND * (event.at - event.changed_at), LEAST_STEPS_AROUND);
    this.#view.centre((event.changed_at + event.at) / 2, width);
    this.#moved();
    this.onNews();
  }

  #obey(command) {
    const view = this.#view;
    const event = this.#neighbours()[command];
    if (event) return this.jumpTo(event);
    const moves = {
      in: () => view.zoom(2),
      out: () => view.zoom(1 / 2),
      left: () => view.pan(-1 / 4),
      right: () => view.pan(1 / 4),
      first: () => view.centre(0),
      last: () => view.centre(view.total),
      all: () => view.showAll(),
    };
    moves[command]?.();
    if (command === "all") this.chosen = null;
    this.#moved();
    this.onNews();
  }

  /** The events to either side of the chosen one, or else of the middle of the view. */
  #neighbours() {
    const [events, view] = [this.#history?.events ?? [], this.#view];
    if (this.chosen?.at >= view.start && this.chosen.at <= view.stop) return { previous: events[this.chosen.id - 2], next: events[this.chosen.id] };
    if (view.isWhole) return { previous: events.at(-1), next: events[0] };
    const middle = view.start + view.width / 2;
    return { previous: events.findLast(({ at }) => at < middle), next: events.find(({ at }) => at >= middle) };
  }

  #lanes() {
    const events = [this.chosen ?? [], this.#history.changes.slice(-CHANGES_THAT_SUGGEST).reverse()].flat();
    const measured = events.map((event) => withMeasuredEffects(event, this.contexts));
    const all = offered(this.#loader, this.#info.layout);
    return this.#picked ? all.filter((name) => this.#picked.includes(name)) : suggested(this.#loader, this.#info.layout, measured);
  }

  /** At least one, as times and episodes come with it. */
  #channels() {
    if (!this.#loader.names) return [];
    const names = this.#lanes().filter((name) => this.#loader.names.includes(name));
    return names.length ? names : this.#loader.names.slice(0, 1);
  }

  #toggle(name) {
    const lanes = this.#lanes();
    this.#picked = lanes.includes(name) ? lanes.filter((other) => other !== name) : [...lanes.slice(1 - MOST_LANES), name];
    this.#moved();
  }

  #moved() {
    this.#loader?.catchUp();
    this.show();
    clearTimeout(this.#linkTimer);
    this.#linkTimer = setTimeout(() => this.#info && replaceLink(this.#info.name, this.#view.range), LINK_DELAY_MS);
  }

  #shareAt({ x }) {
    const { left, width } = this.#drawn;
    return (x - byId("chart").getBoundingClientRect().left - left) / (width - left);
  }

  #markAt({ x, y }) {
    const { left, top } = byId("chart").getBoundingClientRect();
    const distance = ([across]) => Math.abs(across + left - x);
    const near = this.#drawn.marks.filter((mark) => y - top < this.#drawn.marksEnd && distance(mark) < MARK_REACH);
    return near.sort((one, other) => distance(one) - distance(other))[0]?.[1];
  }

  show() {
    byId("timeline").hidden = !this.#info?.steps;
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      if (this.#info?.steps && byId("chart").clientWidth) this.#draw();
    });
  }

  #draw() {
    const [view, info, history, loader] = [this.#view, this.#info, this.#history, this.#loader];
    const share = this.#pointer ? this.#shareAt(this.#pointer) : -1;
    const step = share >= 0 && share < 1 ? Math.floor(view.start + share * view.width) : null;
    const names = loader.names ? this.#lanes() : [];
    const scene = { view, history, step, chosen: this.chosen, trimmed: info.trimmed, spans: history.spans(info.steps), ...contents(loader, view, names) };
    this.#drawn = drawChart(byId("chart"), scene);
    drawOverview(byId("overview"), scene, this.#drawn.left);

    const marked = this.#pointer && this.#markAt(this.#pointer);
    byId("chart").classList.toggle("on-mark", Boolean(marked));
    byId("timeline").setAttribute("aria-busy", loader.isBusy);
    show(byId("readout"), marked ? `#${marked.id} ${KINDS[kindOf(marked)].title}, decided at step ${count(marked.at)}` : readout(scene));
    byId("incomplete").hidden = !loader.hasFailed;
    const chip = (name) => html("button", { "data-key": name, "data-lane": name, "aria-pressed": String(names.includes(name)), dir: "auto" }, name);
    show(byId("channels"), offered(loader, info.layout).map(chip));
    const kinds = new Set(history.events.map(kindOf));
    show(byId("legend"), Object.keys(KINDS).filter((kind) => kinds.has(kind)).map((kind) => html("li", {}, icon(kind), KINDS[kind].title)));
    const isPossible = { in: true, out: !view.isWhole, all: !view.isWhole, ...this.#neighbours() };
    for (const button of byId("controls").querySelectorAll("button")) button.setAttribute("aria-disabled", !isPossible[button.dataset.command]);
  }
}

function readout({ view, bins, spans, step }) {
  const timeAt = (at) => holding(bins, at)?.time ?? null;
  if (step !== null) {
    const time = timeAt(step) === null ? "" : `${moment(timeAt(step))} · `;
    return `${time}step ${count(step)} · context ${holding(spans, step)?.context}`;
  }
  const ends = [Math.floor(view.start), Math.ceil(view.stop) - 1];
  const times = ends.every((end) => timeAt(end) !== null) ? `${period(...ends.map(timeAt))} · ` : "";
  return `${times}steps ${ends.map(count).join(" to ")}`;
}
