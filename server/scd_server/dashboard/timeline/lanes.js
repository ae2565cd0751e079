// The lanes of the chart. Each has a `title`, `ticks` between `low` and `high`, `draw(x, y)` and `wordsAt(step)`.

import { svg } from "../dom.js";
import { number, percent } from "../format.js";
import { valueTicks } from "./ticks.js";

const TOP_SCORE = 1.25;
const MOST_DOTS = 90;
const MOST_VALUES = 6;

export const holding = (items, step) => items.find(({ start, stop }) => start <= step && step < stop);
const at = (x, y) => `${x.toFixed(1)} ${y.toFixed(1)}`;
const stairs = (items, x, level) => items.flatMap((item) => [at(x(item.start), level(item)), at(x(item.stop), level(item))]);

/** Runs of items that follow one another with no gap. */
function runs(items) {
  const found = [];
  for (const item of items) {
    if (found.at(-1)?.at(-1).stop === item.start) found.at(-1).push(item);
    else found.push([item]);
  }
  return found;
}

/** Items have a `mean`, which is drawn as a line, in a band from `low` to `high`. */
export function numberLane(title, items) {
  const least = Math.min(...items.map(({ low }) => low));
  const most = Math.max(...items.map(({ high }) => high));
  const room = 0.06 * (most - least > 1e-12 * Math.abs(most) ? most - least : 2 * Math.abs(most) || 1);
  const [low, high] = items.length ? [least - room, most + room] : [0, 1];
  return {
    title,
    low,
    high,
    ticks: items.length ? valueTicks(low, high) : [],
    draw(x, y) {
      const points = (run, key) => run.map((item) => at(x((item.start + item.stop) / 2), y(item[key])));
      const pieces = runs(items);
      const dots = items.length <= MOST_DOTS ? items : pieces.filter((run) => run.length === 1).flat();
      return [
        svg("path", { class: "range", d: pieces.map((run) => `M${[...points(run, "high"), ...points(run, "low").reverse()].join("L")}Z`).join("") }),
        svg("path", { class: "line", d: pieces.map((run) => `M${points(run, "mean").join("L")}`).join("") }),
        svg("path", { class: "dots", d: points(dots, "mean").map((point) => `M${point}h0`).join("") }),
      ];
    },
    wordsAt(step) {
      const item = holding(items, step);
      const text = (value) => number(value, (high - low) / 200);
      return !item ? "no reading" : item.low < item.high ? `${text(item.mean)} (${text(item.low)} to ${text(item.high)})` : text(item.mean);
    },
  };
}

/** Items have a `count`, and `values` that map symbols to theirs. `order` ranks the symbols, and so fixes their colours. */
export function shareLane(title, items, order) {
  const present = order.filter((value) => items.some(({ values }) => values.get(value))).slice(0, MOST_VALUES);
  const share = ({ values, count }, value) => (values.get(value) ?? 0) / count;
  const colours = present.map((value) => order.indexOf(value));
  const spare = [...Array(MOST_VALUES).keys()].filter((colour) => !colours.includes(colour));
  const key = present.map((label, index) => ({ label, colour: `share-${colours[index] < MOST_VALUES ? colours[index] : spare.pop()}` }));
  return {
    title,
    low: 0,
    high: 1,
    ticks: [0, 1].map((value) => ({ value, label: percent(value) })),
    key,
    draw(x, y) {
      const area = (level) => runs(items).map((run) => `M${at(x(run[0].start), y(0))}L${stairs(run, x, level).join("L")}V${y(0)}Z`).join("");
      const upTo = (last) => (item) => y(present.slice(0, last + 1).reduce((sum, value) => sum + share(item, value), 0));
      const layers = key.map(({ colour }, index) => svg("path", { class: `share ${colour}`, d: area(upTo(index)) }));
      return [svg("path", { class: "share", d: area(() => y(1)) }), layers.reverse()];
    },
    wordsAt(step) {
      const item = holding(items, step);
      if (!item) return "no reading";
      const commonest = [...item.values].filter(([, times]) => times).sort((a, b) => b[1] - a[1]).slice(0, 3);
      return commonest.map(([value]) => (item.count > 1 ? `${value} ${percent(share(item, value))}` : value)).join(" · ") || "another";
    },
  };
}

export function scoreLane(cells) {
  return {
    title: "Change score",
    low: 0,
    high: TOP_SCORE,
    ticks: [0, 1].map((value) => ({ value, label: String(value) })),
    draw(x, y) {
      const points = stairs(cells, x, ({ score }) => y(Math.min(score, TOP_SCORE))).join("L");
      return [
        cells.length > 0 && svg("path", { class: "area", d: `M${at(x(cells[0].start), y(0))}L${points}V${y(0)}Z` }),
        cells.length > 0 && svg("path", { class: "line curve", d: `M${points}` }),
        svg("line", { class: "alarm", x1: 0, x2: "200%", y1: y(1), y2: y(1) }),
      ];
    },
    key: [{ label: "alarm level", colour: "alarm-key", glyph: "╌" }],
    wordsAt: (step) => holding(cells, step)?.score.toFixed(2) ?? "",
  };
}
