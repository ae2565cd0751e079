// Reads what the timeline draws: the whole stream coarsely, and the part in view finely.

import * as api from "../api.js";
import { Trace } from "./trace.js";

const MOST_BINS_IN_VIEW = 600;
const MOST_BINS_HELD = 4 * MOST_BINS_IN_VIEW;

const strideFor = (width) => 2 ** Math.max(0, Math.ceil(Math.log2(width / MOST_BINS_IN_VIEW)));

/** The fine items, and the coarse ones on either side of them. */
export function spliced(coarse = [], fine = []) {
  if (!fine.length) return coarse;
  return [...coarse.filter(({ stop }) => stop <= fine[0].start), ...fine, ...coarse.filter(({ start }) => start >= fine.at(-1).stop)];
}

export class Loader {
  names = null;
  contexts = [];
  traces = { whole: null, near: null };
  curves = { whole: [], near: [] };
  isBusy = false;
  hasFailed = false;
  #asked = new Map();

  /** `wanted` gives the stream, the view and the channels as they are now, or null if this loader is done with. */
  constructor(wanted, onNews) {
    Object.assign(this, { wanted, onNews });
  }

  /** One request at a time, each for what is most wanted by then. */
  async catchUp() {
    if (this.isBusy) return;
    this.isBusy = true;
    try {
      for (let job; (job = this.wanted() && this.#nextJob(this.wanted())); this.onNews()) await job;
      this.hasFailed = false;
    } catch {
      this.hasFailed = true; // and the next poll tries again
    }
    this.isBusy = false;
    this.onNews();
  }

  #nextJob({ info, view, channels }) {
    if (!info.steps) return null;
    const whole = { start: 0, stop: info.steps };
    const margin = view.width / 2;
    const near = view.range && { start: Math.max(0, Math.floor(view.start - margin)), stop: Math.min(info.steps, Math.ceil(view.stop + margin)) };
    return (
      this.#once("names", info.layout, async () => (this.names = (await api.trace(info, { stop: 0 })).names)) ??
      (near && this.#trace("near", info, near, strideFor(view.width), channels)) ??
      (near && this.#curve("near", info, near)) ??
      (this.traces.whole ? null : this.#trace("whole", info, whole, strideFor(info.steps), channels)) ??
      this.#curve("whole", info, whole) ??
      this.#once("contexts", info.steps, async () => (this.contexts = await api.contexts(info))) ??
      this.#trace("whole", info, whole, strideFor(info.steps), channels)
    );
  }

  #once(what, version, request) {
    const key = JSON.stringify(version);
    return this.#asked.get(what) === key ? null : request().then(() => this.#asked.set(what, key));
  }

  #curve(which, info, range) {
    return this.#once(which, range, async () => {
      const { steps, scores } = await api.scores(info, range);
      this.curves[which] = steps.map((start, index) => ({ start, stop: steps[index + 1] ?? range.stop, score: scores[index] }));
    });
  }

  #trace(which, info, { start, stop }, stride, channels) {
    const held = this.traces[which];
    start -= start % stride;
    const goesOn = held?.isLike(stride, channels) && held.start <= start && start <= held.stop && held.bins.length < MOST_BINS_HELD;
    if (goesOn && held.stop >= stop) return null;
    const trace = goesOn ? held : new Trace(start, stride, channels);
    return trace.extend(info, stop).then(() => (this.traces[which] = trace));
  }
}
