// Streams, events and regions in plain words.

import { html, hue } from "./dom.js";

const REGION_ENTRIES = 6;

export const VERDICTS = {
  new_context: "New context",
  known_context: "Known context",
  partial_change: "Partial change",
  no_change: "Alarm withdrawn",
};

export const count = (number) => number.toLocaleString("en-US");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const contextTag = (context) => html("span", { class: `tag ${hue(context)}` }, `context ${context}`);

export function about({ settings, layout }) {
  const promise = `at most one false alarm in ${count(settings.false_alarm_every)} steps`;
  return `${form(layout)} · ${settings.method === "evidence" ? promise : `method ${settings.method}`}`;
}

function form(layout) {
  if (!layout) return "No steps yet";
  const isDiscrete = layout.kind === "discrete";
  if (layout.columns.includes("next_states")) return isDiscrete ? "Discrete transitions" : "Continuous transitions";
  return isDiscrete ? "A sequence of symbols" : "A sensor series";
}

export function sentence({ verdict, context, base }) {
  const tag = contextTag(context);
  if (verdict === "new_context") return ["A world not met before, now ", tag];
  if (verdict === "known_context") return ["The world is back to ", tag];
  if (verdict === "partial_change") return ["Now ", tag, ", which is ", contextTag(base), " except:"];
  return ["Nothing had changed. The world is still ", tag];
}

export function timing(event, revisedBy) {
  const parts = [
    `${event.verdict === "no_change" ? "Suspected" : "Changed"} at step ${count(event.changed_at)}`,
    event.at > event.changed_at ? `decided ${counted(event.at - event.changed_at, "step")} later` : "decided at once",
  ];
  if (event.revises !== null) parts.push(`revises #${event.revises}`);
  if (revisedBy) parts.push(`revised by #${revisedBy}`);
  if (event.retired.length) parts.push(`retires context ${event.retired.join(", ")}`);
  return parts.join(" · ");
}

export function regionList(region) {
  if (!region.length) return null;
  const items = region.map((entry) => html("li", {}, entryWords(entry)));
  const rest = items.splice(REGION_ENTRIES);
  const more = html("details", {}, html("summary", {}, `${count(rest.length)} more`), html("ul", { class: "region" }, rest));
  return [html("ul", { class: "region" }, items), rest.length > 0 && more];
}

function entryWords(entry) {
  if ("outputs" in entry) return [entry.outputs.map((output, index) => [index ? ", " : "", code(output)]), box(entry)];
  if ("action" in entry) return ["action ", symbol(entry.action), " in state ", symbol(entry.state)];
  if ("step" in entry) return `step ${count(entry.step)} of an episode`;
  return entry.after.length ? ["after", entry.after.map((one) => [" ", symbol(one)])] : "how often each symbol comes";
}

function box({ low, high }) {
  const bound = (value) => (value === null ? "any" : Number(Number(value).toPrecision(3)));
  const corner = (values) => code(values.length === 1 ? bound(values[0]) : `(${values.map(bound).join(", ")})`);
  return low?.length > 0 && [" for states from ", corner(low), " to ", corner(high)];
}

const code = (text) => html("code", { dir: "auto" }, String(text));

// Strings are quoted, as "1" and 1 are different symbols.
const symbol = (value) => code(Array.isArray(value) ? `(${value.join(", ")})` : typeof value === "string" ? `"${value}"` : value);
