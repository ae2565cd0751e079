// The list of streams, and the page of one.

import { drawChart, markIcon } from "./chart.js";
import { byId, html, hue, setText, show } from "./dom.js";
import { VERDICTS, about, contextTag, count, counted, regionList, sentence, timing } from "./words.js";

export const link = (name) => `#${new URLSearchParams({ stream: name })}`;

export function showStreams({ streams, more }, chosen) {
  const item = ({ name, steps, context, events }) =>
    html(
      "li",
      {},
      html(
        "a",
        { href: link(name), "aria-current": name === chosen },
        html("span", { class: `dot ${hue(context)}`, title: `context ${context}` }),
        html("span", { class: "name", dir: "auto" }, name),
        html("span", { class: "muted" }, `${counted(steps, "step")} · ${counted(events, "event")}`),
      ),
    );
  show(byId("streams"), streams.map(item));
  byId("no-match").hidden = streams.length > 0;
  byId("more-streams").hidden = !more;
}

export function showStream({ info, events, contexts, curve }, eventsShown) {
  setText(byId("name"), info.name);
  setText(byId("about"), about(info));
  const revisedBy = new Map(events.map((event) => [event.revises, event.id]));
  const changes = events.filter((event) => !revisedBy.has(event.id) && event.verdict !== "no_change");
  const figures = {
    Steps: count(info.steps),
    "Active context": [html("span", { class: `dot ${hue(info.context)}` }), String(info.context)],
    Changes: count(changes.length),
    Score: info.score.toFixed(2),
    State: !info.armed ? "Still learning" : info.candidates.length ? "Deciding" : "Watching",
  };
  const figure = ([name, value]) => html("div", { class: "card" }, html("dt", {}, name), html("dd", {}, value));
  show(byId("figures"), Object.entries(figures).map(figure));

  const verdicts = Object.keys(VERDICTS).filter((verdict) => events.some((event) => event.verdict === verdict));
  show(byId("legend"), verdicts.map((verdict) => html("li", {}, markIcon(verdict), VERDICTS[verdict])));
  drawChart(byId("chart"), { curve, events, steps: info.steps }, (text) => setText(byId("readout"), text));

  const latest = events.slice(-eventsShown).reverse();
  const quiet = info.armed ? "No change so far." : "None yet. The stream is too young or too unsettled to judge.";
  showList("events", latest.map((event) => eventItem(event, revisedBy.get(event.id))), quiet);
  byId("more-events").hidden = events.length <= eventsShown;
  showList("contexts", contexts.map(contextItem), "The first step starts context 0.");
}

function showList(id, items, whenEmpty) {
  const list = byId(id);
  // A region that the reader has unfolded stays so.
  for (const open of list.querySelectorAll("details[open]")) {
    const { key } = open.closest("[data-key]").dataset;
    items.find((item) => item.dataset.key === key)?.querySelector("details")?.setAttribute("open", "");
  }
  show(list, items.length ? items : [html("li", { class: "muted" }, whenEmpty)]);
}

function eventItem(event, revisedBy) {
  const title = [markIcon(event.verdict), html("strong", {}, VERDICTS[event.verdict])];
  return html(
    "li",
    { class: revisedBy ? "event revised" : "event", "data-key": event.id },
    html("div", { class: "title" }, title, html("span", { class: "muted" }, `#${event.id}`)),
    html("p", {}, sentence(event)),
    regionList(event.region),
    html("p", { class: "muted small" }, timing(event, revisedBy)),
  );
}

function contextItem({ id, active, steps, visits, first_seen: first, last_seen: last, base, region, stale }) {
  const unvisited = stale.length > 0 && ` ${count(stale.length)} of ${count(region.length)} not visited lately.`;
  return html(
    "li",
    { class: "context", "data-key": id },
    html("div", { class: "title" }, contextTag(id), active && html("span", { class: "active" }, "active")),
    html("p", {}, `${counted(steps, "step")} in ${counted(visits, "visit")}`),
    base !== null && html("p", { class: "small" }, `Context ${base}, except in ${counted(region.length, "place")}.`, unvisited),
    html("p", { class: "muted small" }, `First seen at step ${count(first)}, last at ${count(last)}`),
  );
}
