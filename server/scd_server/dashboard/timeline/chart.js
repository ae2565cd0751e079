// Lays out the chart: a band for each context, a mark for each event, the lanes, and the axis.

import { show, svg } from "../dom.js";
import { KINDS, hue, kindOf } from "../marks.js";
import { stepTicks, timeTicks } from "./ticks.js";

const [CAP, MARKS, TITLE, GAP, AXIS] = [20, 18, 24, 8, 20]; // heights, in pixels
const LETTER = 7; // about as wide as a digit is
const TICK_ROOM = 80;

/** Returns where the plot lies across the chart, and where each mark is. */
export function drawChart(chart, { view, lanes, spans, history, chosen, bins, trimmed, step }) {
  const width = chart.clientWidth;
  const left = 12 + LETTER * Math.max(3, ...lanes.flatMap(({ ticks }) => ticks.map(({ label }) => label.length)));
  const x = (at) => left + ((width - left) * (at - view.start)) / view.width;
  const within = (at) => Math.min(Math.max(x(at), left), width);
  const height = lanes.length > 4 || width < 500 ? 64 : lanes.length > 2 ? 84 : 112;
  const topOf = (index) => CAP + MARKS + TITLE + index * (TITLE + height + GAP);
  const bottom = topOf(lanes.length - 1) + height;
  const upright = (name, at) => at >= view.start && at <= view.stop && svg("line", { class: name, x1: x(at), x2: x(at), y1: CAP, y2: bottom });

  const bands = spans.filter(({ start, stop }) => stop > view.start && start < view.stop).map(({ start, stop, context }) => {
    const [from, size] = [within(start), within(stop) - within(start)];
    return svg(
      "g",
      { class: "band", style: hue(context) },
      svg("rect", { class: "wash", x: from, y: CAP, width: size, height: bottom - CAP }),
      svg("rect", { class: "cap", x: from, width: Math.max(size - 1, 1), height: CAP, rx: 3 }),
      size > 24 && svg("text", { x: from + size / 2, y: 14 }, size > 84 ? `context ${context}` : context),
    );
  });

  // Of the marks that fall on one pixel, the latest is drawn.
  const inView = history.events.filter(({ at }) => at >= view.start && at < view.stop);
  const marks = [...new Map(inView.map((event) => [Math.round(x(event.at + 0.5)), event]))];
  const mark = ([across, event]) => {
    const classes = ["mark", kindOf(event), history.revisedBy.has(event.id) && "revised", event.id === chosen?.id && "chosen"];
    const place = `translate(${across} ${CAP + MARKS / 2 + 2})`;
    return svg("path", { class: classes.filter(Boolean).join(" "), d: KINDS[kindOf(event)].shape, transform: place });
  };

  chart.setAttribute("height", bottom + AXIS);
  show(
    chart,
    svg("g", {}, bands),
    svg("g", {}, lanes.map((lane, index) => drawLane(lane, { x, left, width, top: topOf(index), height, step }))),
    svg("g", { class: "axis" }, axisLabels(view, bins, x, left, width).map(({ step: at, label }) => svg("text", { x: x(at), y: bottom + 18 }, label))),
    svg("g", {}, x(trimmed) - left > 150 && svg("text", { class: "note", x: (left + within(trimmed)) / 2, y: topOf(0) + height / 2 }, "steps no longer stored")),
    svg("g", {}, marks.map(mark), chosen && upright("onset", chosen.changed_at), step !== null && upright("pointer", step + 0.5)),
  );
  return { left, width, marks, marksEnd: CAP + MARKS + TITLE / 2 };
}

function drawLane(lane, { x, left, width, top, height, step }) {
  const y = (value) => height * (1 - (value - lane.low) / (lane.high - lane.low));
  const key = (lane.key ?? []).map(({ label, colour, glyph = "■" }) => [svg("tspan", { class: colour, dx: 12 }, glyph), svg("tspan", { dx: 4 }, label)]);
  const reading = step !== null && svg("tspan", { class: "reading", dx: 12 }, lane.wordsAt(step));
  const ticks = lane.ticks.map(({ value, label }) => [
    svg("line", { class: "rule", x1: left, x2: width, y1: y(value), y2: y(value) }),
    svg("text", { class: "level", x: left - 8, y: y(value) + 4 }, label),
  ]);
  // An inner svg clips what it holds.
  const clipped = (from, size, ...children) => svg("svg", { x: left, y: from, width: width - left, height: size, viewBox: `${left} ${from} ${width - left} ${size}` }, children);
  return svg(
    "g",
    { class: "lane", transform: `translate(0 ${top})` },
    svg("line", { class: "divider", x1: left, x2: width, y1: height + GAP / 2, y2: height + GAP / 2 }),
    clipped(-TITLE, TITLE, svg("text", { x: left + 8, y: -7 }, svg("tspan", { class: "name" }, lane.title), reading || key)),
    svg("g", {}, ticks),
    clipped(-1, height + 2, lane.draw(x, y)),
  );
}

function axisLabels(view, bins, x, left, width) {
  const most = Math.max((width - left) / TICK_ROOM, 4);
  const times = timeTicks(bins, view, most);
  let free = left - 2 * LETTER;
  return (times.length ? times : stepTicks(view, most)).filter(({ step, label }) => {
    const half = (LETTER * label.length) / 2;
    const fits = x(step) >= left && x(step) - half >= free && x(step) + half <= width;
    if (fits) free = x(step) + half + 2 * LETTER;
    return fits;
  });
}

/** The whole stream in a strip, with a frame round the part in view. */
export function drawOverview(strip, { view, spans }, left) {
  const x = (step) => left + ((strip.clientWidth - left) * step) / Math.max(view.total, 1);
  const size = Math.max(x(view.stop) - x(view.start), 4);
  show(
    strip,
    svg("g", {}, spans.map(({ start, stop, context }) => svg("rect", { class: "stretch", style: hue(context), x: x(start), y: 6, width: x(stop) - x(start), height: 6 }))),
    svg("rect", { class: "frame", x: (x(view.start) + x(view.stop) - size) / 2, y: 2, width: size, height: 14, rx: 3, visibility: view.isWhole && "hidden" }),
  );
}
