// Which lanes the chart has, and what goes in them.

import { outputsOf } from "../history.js";
import { numberLane, scoreLane, shareLane } from "./lanes.js";
import { spliced } from "./loader.js";

const USUAL_LANES = 3;
export const MOST_LANES = 8;

const EPISODE_MEASURES = { "Episode length": "length", "Episode reward": "reward" };

/** Every lane on offer. A channel that has the name of an episode's measure takes its place. */
export function offered(loader, layout) {
  const hasEpisodes = loader.traces.whole?.bins.some(({ ended }) => ended);
  const measures = Object.keys(EPISODE_MEASURES).slice(0, !hasEpisodes ? 0 : layout.columns.includes("rewards") ? 2 : 1);
  return [...new Set([...measures, ...(loader.names ?? [])])];
}

/** Those that changed, by the events given in turn. An agent's stream leads with how it fares. */
export function suggested(loader, layout, events) {
  const all = offered(loader, layout);
  const measures = all.filter((name) => !loader.names?.includes(name));
  const varies = (name) => new Set(loader.traces.whole.episodes().map((one) => one[EPISODE_MEASURES[name]])).size > 1;
  const faring = measures.some(varies) ? measures.filter(varies) : measures;
  const changed = events.flatMap(outputsOf).filter((name) => all.includes(name));
  const isSeries = layout.kind === "continuous" && !layout.columns.includes("next_states");
  const others = isSeries ? (changed.length && all.length > USUAL_LANES ? [] : all) : faring.length ? [] : all.slice(0, 1);
  const taken = [...new Set([...faring, ...changed, ...others])].slice(0, USUAL_LANES);
  return all.filter((name) => taken.includes(name));
}

/** The items in view, and one more on each side so that lines run to the edges. */
function visible(items, view) {
  const first = items.findIndex(({ stop }) => stop > view.start);
  return first < 0 ? [] : items.slice(Math.max(first - 1, 0), items.findLastIndex(({ start }) => start < view.stop) + 2);
}

export function contents(loader, view, names) {
  const inView = (from, itemsOf) => visible(spliced(itemsOf(from.whole), view.isWhole ? [] : itemsOf(from.near)), view);

  function lane(name) {
    if (!loader.names.includes(name)) {
      const measure = EPISODE_MEASURES[name];
      const episodes = inView(loader.traces, (trace) => trace?.episodes());
      return numberLane(name, episodes.map((one) => ({ ...one, low: one[measure], mean: one[measure], high: one[measure] })));
    }
    const entries = (trace) => (trace?.channels.includes(name) ? trace.bins : []).map(({ start, stop, channels }) => ({ start, stop, ...channels.get(name) }));
    const items = inView(loader.traces, entries).filter(({ count }) => count);
    return items[0]?.values ? shareLane(name, items, symbolsIn([...entries(loader.traces.whole), ...items])) : numberLane(name, items);
  }

  return {
    lanes: [...names.map(lane), scoreLane(inView(loader.curves, (cells) => cells))],
    bins: inView(loader.traces, (trace) => trace?.bins),
  };
}

/** The commonest first, in an order that stays put while steps come and the view moves. */
function symbolsIn(items) {
  return [...new Set(items.flatMap(({ values }) => [...values.keys()]))];
}
