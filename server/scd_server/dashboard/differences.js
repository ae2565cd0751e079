// What changed, in words: an event's effects, or else its region.

import { html } from "./dom.js";
import { count, counted, number, pair, percent, symbol } from "./format.js";

const MOST_OUTPUTS = 4;
const MOST_BOUNDS = 4;
const FEW_READINGS = 30;

const name = (text) => html("b", { dir: "auto" }, text);
const code = (value) => html("code", { dir: "auto" }, symbol(value));
const joined = (parts, separator) => parts.map((part, index) => [index ? separator : null, part]);
const capped = (parts, most, separator) => [
  joined(parts.slice(0, most), separator),
  parts.length > most && ` and ${count(parts.length - most)} more`,
];

/** A phrase for each. */
export function differences({ effects = [], region }, layout) {
  if (effects.length) return effects.map((effect) => [name(effect.output), " ", effectWords(effect), basis(effect)]);
  return region.flatMap((entry) => ("outputs" in entry ? outputWords(entry, layout) : [placeWords(entry)]));
}

const basis = ({ readings }) => readings < FEW_READINGS && ` (over ${counted(readings, "reading")})`;
const text = (value) => (value === null ? "an unlisted value" : code(value));

function effectWords({ kind, before, after, shift, value, follows, with: other }) {
  if (before === null || after === null) return `changed in ${kind}`;
  if (shift) {
    const [size, level] = [Math.abs(shift), after].map((it) => number(it, Math.abs(shift) / 10));
    return `${shift > 0 ? "rose" : "fell"} by ${size} for the time of day or week, to ${level}`;
  }
  const rose = after > before;
  const [from, to] = pair(before, after);
  const shares = `${percent(after)} of steps, ${rose ? "up" : "down"} from ${percent(before)}`;
  const words = {
    level: `${rose ? "rose" : "fell"} from ${from} to ${to}`,
    spread: `varies ${rose ? "more" : "less"}: its standard deviation went from ${from} to ${to}`,
    trend: `changed its slope from ${from} to ${to} a step`,
    shape: `changed its pattern: the correlation of neighbouring readings went from ${from} to ${to}`,
    relation: ["changed its correlation with ", name(other), ` from ${from} to ${to}`],
    shares: [value === null ? "has an unlisted value" : ["is ", code(value)], ` in ${shares}`],
    order: ["has ", text(value), " after ", text(follows), ` in ${shares.replace("steps", "cases")}`],
    missing: `is missing from ${shares}`,
  };
  return words[kind] ?? `changed in ${kind}, from ${from} to ${to}`;
}

function outputWords({ outputs, low, high }, layout) {
  if (layout.columns.includes("next_states")) {
    const bounds = low.map((_, axis) => boundWords(`state[${axis}]`, low[axis], high[axis])).filter(Boolean);
    const where = bounds.length > 0 && [" where ", capped(bounds, MOST_BOUNDS, ", ")];
    return [[capped(outputs.map(name), MOST_OUTPUTS, ", "), " changed", where]];
  }
  // A series' box is the range of all its channels after the change.
  return outputs.map((output) => {
    const axis = layout.names?.includes(output) ? layout.names.indexOf(output) : output.match(/\d+/)?.[0];
    const isNumeric = !layout.texts?.includes(output) && Number.isFinite(low[axis]) && Number.isFinite(high[axis]);
    return [name(output), isNumeric ? ` now ranges from ${pair(low[axis], high[axis]).join(" to ")}` : " changed"];
  });
}

function boundWords(axis, low, high) {
  if (low === null && high === null) return null;
  if (low === null) return `${axis} is below ${number(high)}`;
  return high === null ? `${axis} is above ${number(low)}` : `${axis} is ${pair(low, high).join(" to ")}`;
}

function placeWords(entry) {
  if ("action" in entry) return ["action ", code(entry.action), " in state ", code(entry.state)];
  if ("step" in entry) return `step ${count(entry.step)} of an episode`;
  return entry.after.length ? ["what follows ", joined(entry.after.map(code), " ")] : "how often each symbol comes";
}
