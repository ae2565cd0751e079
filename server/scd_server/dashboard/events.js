// A stream's events and stored contexts, as entries of their lists.

import { differences } from "./differences.js";
import { html } from "./dom.js";
import { count, counted, duration, moment, onClock, zoneOf } from "./format.js";
import { KINDS, icon, kindOf, tag } from "./marks.js";

const UNFOLDED = 6;

const when = ({ changed_time: time, changed_at: step }) =>
  time ? `${moment(onClock(time))} ${zoneOf(time)}`.trim() : `step ${count(step)}`;

/** A change in one line. */
export function headline(event, layout) {
  const [first, ...rest] = differences(event, layout);
  const isPlace = !event.effects?.length && !event.region[0]?.outputs;
  const what = first ? [isPlace && "A change in ", first] : sentence(event);
  const more = rest.length > 0 && html("span", { class: "badge" }, `${count(rest.length)} more`);
  return [icon(kindOf(event)), html("span", {}, what, " ", html("span", { class: "muted when" }, `at ${when(event)}`), " ", more)];
}

export function eventItem(event, layout, revisedBy, isChosen) {
  const kind = kindOf(event);
  return html(
    "li",
    { class: revisedBy ? "event revised" : "event", "data-key": event.id, "aria-current": isChosen },
    html(
      "button",
      { class: "title", "data-event": event.id, title: "Show on the timeline" },
      icon(kind),
      html("strong", {}, KINDS[kind].title),
      revisedBy && html("span", { class: "badge" }, `revised by #${revisedBy}`),
      html("span", { class: "aside" }, when(event)),
    ),
    html("p", {}, sentence(event)),
    differenceList(event, layout),
    html("p", { class: "muted small" }, timing(event)),
  );
}

function sentence(event) {
  const now = tag(event.context);
  return {
    new_context: ["A world not met before: ", now],
    known_context: ["The world is back to ", now],
    partial_change: ["Now ", now, ", which differs in part from ", tag(event.base ?? 0)],
    withdrawal: ["Nothing had changed. The world is still ", now],
    merge: [event.retired.map((context) => [tag(context), " "]), "proved to be ", now],
  }[kindOf(event)];
}

function differenceList(event, layout) {
  const items = differences(event, layout).map((words) => html("li", {}, words));
  const rest = items.splice(UNFOLDED);
  const list = (entries) => html("ul", { class: layout.kind === "discrete" ? "places" : "effects" }, entries);
  return [
    items.length > 0 && list(items),
    rest.length > 0 && html("details", {}, html("summary", {}, `${count(rest.length)} more`), list(rest)),
  ];
}

function timing(event) {
  const { id, at, changed_at: start, time, changed_time: startTime, revises, retired } = event;
  if (kindOf(event) === "merge") return `#${id} · at step ${count(at)}`;
  const lag = time && startTime ? Date.parse(time) - Date.parse(startTime) : 0;
  const delay = `${counted(at - start, "step")}${lag > 0 ? ` (${duration(lag)})` : ""} later`;
  return [
    `#${id}`,
    `${event.verdict === "no_change" ? "suspected" : "changed"} at step ${count(start)}`,
    `decided ${at > start ? delay : "at once"}`,
    revises !== null && `revises #${revises}`,
    retired.length > 0 && `retires\u00a0context\u00a0${retired.join(", ")}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

export function contextItem({ id, active, steps, visits, first_seen: first, last_seen: last, base, region, stale }) {
  const unvisited = stale.length > 0 && ` ${count(stale.length)} of its ${counted(region.length, "place")} not visited lately.`;
  return html(
    "li",
    { class: "context", "data-key": id },
    html(
      "div",
      { class: "title" },
      tag(id),
      active && html("span", { class: "badge active" }, "active"),
      html("span", { class: "aside" }, `${counted(steps, "step")} in ${counted(visits, "visit")}`),
    ),
    base !== null && html("p", { class: "small" }, `Differs in part from context ${base}.`, unvisited),
    html("p", { class: "muted small" }, `First seen at step ${count(first)}, last at ${count(last)}`),
  );
}
