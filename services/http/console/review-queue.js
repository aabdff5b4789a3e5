// The list of kept streams, and the figures above it.
import { badge, byId, element, note } from "./dom.js";
import { labelBadge } from "./kept-stream.js";
import { fetchJson } from "./service.js";
import { counted, moment, percent } from "./wording.js";

const PAGE = 100; // as the service sends them

export function showSummary({ kept, labelled, labelled_flagged, labelled_grounded, precision, miss_rate }) {
  const missBasis = `of wrong answers passed (${counted(labelled_grounded, "grounded label")})`;
  const missNeeds = labelled_flagged && labelled_grounded ? "No answer is labelled wrong" : "Needs flagged and grounded labels";
  const texts = {
    unlabelled: (kept - labelled).toLocaleString("en"),
    "kept-note": `of ${counted(kept, "kept stream")}`,
    labelled: labelled.toLocaleString("en"),
    precision: percent(precision),
    "precision-note": precision === null ? "Needs a flagged answer's label" : `of flagged are wrong (${counted(labelled_flagged, "label")})`,
    "miss-rate": percent(miss_rate),
    "miss-note": miss_rate === null ? missNeeds : missBasis,
  };
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = text;
  byId("export").disabled = !labelled;
}

export class Queue {
  rows = [];
  hasOlder = false;
  #onChoose;

  constructor(onChoose) {
    this.#onChoose = onChoose;
  }

  async reload() {
    this.rows = await this.#page({});
  }

  async loadOlder() {
    this.rows = [...this.rows, ...(await this.#page(this.rows.length ? { before: this.rows.at(-1).number } : {}))];
  }

  draw(current) {
    const list = byId("queue");
    list.replaceChildren(...this.rows.map((row) => this.#item(row, row.stream === current?.stream)));
    byId("queue-older").hidden = !this.hasOlder;
    const item = list.querySelector("[aria-current]");
    if (item) list.scrollTop = Math.min(item.offsetTop, Math.max(list.scrollTop, item.offsetTop + item.offsetHeight - list.clientHeight));
  }

  async #page(more) {
    const query = new URLSearchParams({ show: byId("queue-show").value, find: byId("queue-find").value.trim(), ...more });
    const { summary, streams } = await fetchJson(`v1/reviews?${query}`);
    showSummary(summary);
    this.hasOlder = streams.length === PAGE;
    return streams;
  }

  #item(row, isCurrent) {
    const head = [element("span", { className: "id" }, row.id), labelBadge(row.faithful) || badge(row.status)];
    const button = element(
      "button",
      { ariaCurrent: isCurrent ? "true" : null, tabIndex: isCurrent ? 0 : -1, title: moment(row.ended), onclick: () => this.#onChoose(row) },
      element("span", { className: "line" }, ...head),
      note(row.preview || "No text"),
    );
    return element("li", {}, button);
  }
}
