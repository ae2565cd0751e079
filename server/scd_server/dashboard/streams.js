// The list of streams.

import { ago } from "./contact.js";
import { byId, html, show } from "./dom.js";
import { counted } from "./format.js";
import { link } from "./link.js";
import { dot } from "./marks.js";

const STREAMS_A_PAGE = 100;

export class StreamList {
  #count = STREAMS_A_PAGE;
  #shown = { streams: [], more: false };
  #shownFor = "";

  constructor(refresh) {
    const restart = () => {
      this.#count = STREAMS_A_PAGE;
      byId("listing").scrollTo(0, 0);
      refresh();
    };
    byId("search").addEventListener("input", restart);
    byId("order").addEventListener("change", restart);
    byId("more-streams").addEventListener("click", () => {
      this.#count += STREAMS_A_PAGE;
      refresh();
    });
  }

  get query() {
    return { search: byId("search").value, order: byId("order").value, count: this.#count };
  }

  take(query, { streams, more }) {
    // Rows keep their places under a pointer, or a click would land on another stream.
    if (byId("streams").matches(":hover") && matchMedia("(hover)").matches && this.#shownFor === JSON.stringify(query)) {
      const places = new Map(this.#shown.streams.map(({ name }, place) => [name, place]));
      const placeOf = ({ name }) => places.get(name) ?? places.size;
      streams = streams.toSorted((one, other) => placeOf(one) - placeOf(other));
    }
    [this.#shown, this.#shownFor] = [{ streams, more }, JSON.stringify(query)];
  }

  show(chosen) {
    const { streams, more } = this.#shown;
    show(byId("streams"), streams.map((stream) => item(stream, stream.name === chosen)));
    byId("no-match").hidden = streams.length > 0;
    byId("more-streams").hidden = !more;
  }
}

function item({ name, steps, context, events, updated_at: sent, last_change_at: changed }, isChosen) {
  const change = changed ? `changed ${ago(changed)}` : events ? counted(events, "event") : "no change";
  return html(
    "li",
    { "data-key": name },
    html(
      "a",
      { href: link(name), "aria-current": isChosen },
      dot(context),
      html("span", { class: "name", dir: "auto" }, name),
      html("span", { class: "muted" }, steps ? `last step ${ago(sent)} · ${change}` : "no steps yet"),
    ),
  );
}
