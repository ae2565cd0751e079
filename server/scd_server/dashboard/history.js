// What a stream's events say about its past.

import { kindOf } from "./marks.js";

export class History {
  #starts;

  constructor(events) {
    this.events = events;
    this.revisedBy = new Map(events.map(({ id, revises }) => [revises, id]));
    const heir = heirsIn(events);
    const starts = (this.#starts = [{ start: 0, context: heir(0) }]);
    for (const event of events.filter(({ id, verdict }) => verdict !== "no_change" && !this.revisedBy.has(id))) {
      const [start, context] = [event.changed_at, heir(event.context)];
      while (starts.at(-1)?.start >= start) starts.pop();
      if (starts.at(-1)?.context !== context) starts.push({ start, context, event });
    }
    /** The last word on each change that stands. None does between contexts that proved to be one. */
    this.changes = starts.flatMap(({ event }) => event ?? []);
  }

  /** Each stretch of one context. */
  spans(steps) {
    return this.#starts.map((span, index) => ({ ...span, stop: this.#starts[index + 1]?.start ?? steps }));
  }
}

/** Gives the context that one was merged into, or else itself. */
function heirsIn(events) {
  const heirs = new Map();
  const heir = (context) => heirs.get(context) ?? context;
  for (const event of events.toReversed()) {
    if (kindOf(event) === "merge") for (const retired of event.retired) heirs.set(retired, heir(event.context));
  }
  return heir;
}

/** An event rests on the steps up to its alarm. The stored contexts have its effects by those that followed. */
export function withMeasuredEffects(event, contexts) {
  const effects = contexts.flatMap(({ effects = [] }) => effects.filter((effect) => effect.event === event.id));
  return effects.length ? { ...event, effects } : event;
}

/** The channels that an event names. */
export const outputsOf = ({ effects = [], region }) => [
  ...effects.map(({ output }) => output),
  ...region.flatMap(({ outputs = [] }) => outputs),
];
