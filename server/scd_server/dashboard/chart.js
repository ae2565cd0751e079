// The score curve, over bands of contexts and under a mark for each event.

import { hue, svg } from "./dom.js";
import { VERDICTS, count } from "./words.js";

const MARGIN = { left: 34, right: 10, top: 46, bottom: 24 };
const TOP_SCORE = 1.3;
const SHAPES = {
  new_context: "M0 -6 L6 5 H-6 Z",
  known_context: "M-5 0 a5 5 0 1 0 10 0 a5 5 0 1 0 -10 0",
  partial_change: "M0 -6 L6 0 L0 6 L-6 0 Z",
  no_change: "M-5 -1.5 H5 V1.5 H-5 Z",
};

export const markIcon = (verdict) =>
  svg("svg", { class: "icon", viewBox: "-7 -7 14 14", "aria-hidden": true }, svg("path", { class: `mark ${verdict}`, d: SHAPES[verdict] }));

/** Each stretch of one context, by the verdicts that still stand. */
function spans(events, steps) {
  const revised = new Set(events.map((event) => event.revises));
  const starts = [{ start: 0, context: 0 }];
  for (const { id, changed_at: start, context } of events) {
    if (revised.has(id)) continue;
    while (starts.at(-1)?.start >= start) starts.pop();
    if (starts.at(-1)?.context !== context) starts.push({ start, context });
  }
  return starts.map((span, index) => ({ ...span, stop: starts[index + 1]?.start ?? steps }));
}

/** Draws into `chart`, and tells `onPoint` in words what lies under the pointer. */
export function drawChart(chart, { curve, events, steps }, onPoint) {
  const { width, height } = chart.getBoundingClientRect();
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  if (right <= left) return;
  const x = (step) => left + ((right - left) * step) / Math.max(steps, 1);
  const y = (score) => bottom - ((bottom - top) * Math.min(score, TOP_SCORE)) / TOP_SCORE;
  const stretches = spans(events, steps);
  const revised = new Set(events.map((event) => event.revises));

  const bands = stretches.map(({ start, stop, context }) => {
    const size = x(stop) - x(start);
    return svg(
      "g",
      { class: `band ${hue(context)}` },
      svg("rect", { class: "wash", x: x(start), y: 20, width: size, height: bottom - 20 }),
      svg("rect", { class: "cap", x: x(start), y: 0, width: Math.max(size - 1, 0.5), height: 20, rx: 3 }),
      size > 22 && svg("text", { x: x(start) + size / 2, y: 14 }, size > 76 ? `context ${context}` : context),
    );
  });
  const levels = [0, 0.5, 1].map((score) => [
    svg("line", { class: score === 1 ? "alarm" : "rule", x1: left, x2: right, y1: y(score), y2: y(score) }),
    svg("text", { class: "tick level", x: left - 8, y: y(score) + 4 }, score),
  ]);
  const ticks = roundSteps(steps, (right - left) / 110)
    .filter((step) => x(step) < width - 4 * count(step).length)
    .map((step) => svg("text", { class: "tick", x: x(step), y: bottom + 17 }, count(step)));
  const stairs = curve.scores.map((score, index) => `V${y(score).toFixed(1)}H${x(curve.steps[index + 1] ?? steps).toFixed(1)}`).join("");
  const marks = events.map(({ id, verdict, at }) =>
    svg(
      "path",
      { class: `mark ${verdict}${revised.has(id) ? " revised" : ""}`, d: SHAPES[verdict], transform: `translate(${x(at)} 34)` },
      svg("title", {}, `#${id} ${VERDICTS[verdict]}, at step ${count(at)}`),
    ),
  );
  const pointer = svg("line", { class: "pointer", y1: 20, y2: bottom, visibility: "hidden" });
  chart.replaceChildren(
    svg("g", {}, bands, levels, ticks),
    svg("path", { class: "area", d: `M${left} ${bottom}${stairs}V${bottom}Z` }),
    svg("path", { class: "curve", d: `M${left} ${bottom}${stairs}` }),
    svg("text", { class: "alarm-name", x: left + 6, y: y(1) - 6 }, "alarm level"),
    svg("g", {}, marks, pointer),
  );

  chart.onpointermove = ({ clientX }) => {
    const step = Math.floor(((clientX - chart.getBoundingClientRect().left - left) / (right - left)) * steps);
    const index = curve.steps.findLastIndex((start) => start <= step);
    if (index < 0 || step >= steps) return chart.onpointerleave();
    const { context } = stretches.findLast(({ start }) => start <= step);
    for (const [name, value] of Object.entries({ x1: x(step), x2: x(step), visibility: "visible" })) pointer.setAttribute(name, value);
    onPoint(`step ${count(step)} · score ${curve.scores[index].toFixed(2)} · context ${context}`);
  };
  chart.onpointerleave = () => {
    pointer.setAttribute("visibility", "hidden");
    onPoint("");
  };
}

/** About `wanted` round numbers from 0 to `steps`. */
function roundSteps(steps, wanted) {
  const rough = Math.max(steps / Math.max(wanted, 1), 1);
  const gap = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
  return Array.from({ length: Math.floor(steps / gap) + 1 }, (_, index) => index * gap);
}
