// How verdicts and contexts look, wherever they appear.

import { html, svg } from "./dom.js";

export const KINDS = {
  new_context: { title: "New context", shape: "M0 -6 L6 5 H-6 Z" },
  known_context: { title: "Known context", shape: "M-5 0 a5 5 0 1 0 10 0 a5 5 0 1 0 -10 0" },
  partial_change: { title: "Partial change", shape: "M0 -6 L6 0 L0 6 L-6 0 Z" },
  withdrawal: { title: "Alarm withdrawn", shape: "M-5 -1.5 H5 V1.5 H-5 Z" },
  merge: { title: "Contexts merged", shape: "M-5 -4 H5 V-1 H-5 Z M-5 1 H5 V4 H-5 Z" },
};

export const kindOf = ({ verdict, revises }) =>
  verdict !== "no_change" ? verdict : revises === null ? "merge" : "withdrawal";

export const icon = (kind) =>
  svg("svg", { class: "icon", viewBox: "-7 -7 14 14", "aria-hidden": "true" }, svg("path", { class: `mark ${kind}`, d: KINDS[kind].shape }));

const GOLDEN_ANGLE = 137.508;
const LIGHTNESS = [0.64, 0.72, 0.64, 0.6, 0.8, 0.76, 0.58, 0.72, 0.48, 0.82, 0.5];

/** A style that sets --hue. Hues that come close again, 8 or 13 numbers on, differ in lightness. */
export const hue = (context) =>
  `--hue: oklch(${LIGHTNESS[context % LIGHTNESS.length]} 0.14 ${((255 + GOLDEN_ANGLE * context) % 360).toFixed(1)})`;

export const dot = (context) => html("span", { class: "dot", style: hue(context) });
export const tag = (context) => html("span", { class: "tag", style: hue(context) }, `context ${context}`);
