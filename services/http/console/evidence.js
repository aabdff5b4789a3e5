// The sources, with the evidence for one span or sentence lit. Pointing lights it, and a click pins it.
import { badge, element, note, weave } from "./dom.js";

export class EvidencePanel {
  #note = element("p", { className: "note", role: "status" });
  #unpin = element("button", { className: "quiet unpin", hidden: true, onclick: () => this.#pin(null) }, "Unpin");
  #passages = element("div", { className: "passages", tabIndex: 0, role: "group", ariaLabel: "Sources" });
  #sources = [];
  #lit = null;
  #pinned = null;

  constructor(card) {
    this.#passages.dataset.empty = "Point at a span or a sentence to light up its source. Click to pin it.";
    card.append(element("div", { className: "card-head" }, element("h2", {}, "Evidence"), this.#note, this.#unpin), this.#passages);
    card.parentElement.addEventListener("keydown", ({ key }) => key === "Escape" && this.#pin(null));
  }

  /** Each source has an `id`, a `title` and its `text`. Offsets into it are UTF-16. */
  show(sources) {
    this.#sources = sources;
    this.#pin(null);
    this.#light({ triggers: [], evidence: [], meaning: "" });
  }

  /** Adds the span to a list of findings. The first span of an answer is lit at once. */
  addFinding(list, span, ...remarks) {
    const properties = { type: "button", className: `finding ${span.label}` };
    const row = element("button", properties, badge(span.label), element("q", {}, span.text), ...remarks, note(span.score.toFixed(2)));
    const closest = span.evidence.length ? "The closest that the sources come" : "Nothing in the sources says this";
    const link = this.link(row, span.evidence, span.label === "contradicted" ? "Contradicts the span" : closest);
    list.append(element("li", {}, row));
    if (!this.#lit.triggers.length) this.#light(link);
    return link;
  }

  link(trigger, evidence, meaning) {
    const link = { triggers: [], evidence, meaning };
    this.addTrigger(link, trigger);
    return link;
  }

  addTrigger(link, trigger) {
    const preview = () => this.#pinned || this.#lit === link || this.#light(link);
    const toggle = () => this.#pin(this.#pinned === link ? null : link);
    link.triggers.push(trigger);
    trigger.tabIndex = 0;
    trigger.classList.toggle("lit", this.#lit === link);
    // Not `pointerenter`: that fires too when the page scrolls under a pointer at rest.
    for (const type of ["pointermove", "focus"]) trigger.addEventListener(type, preview);
    trigger.addEventListener("click", toggle);
    trigger.addEventListener("keydown", ({ key }) => key === "Enter" && !trigger.matches("button") && toggle());
  }

  #pin(link) {
    this.#pinned = link;
    this.#unpin.hidden = !link;
    if (link) this.#light(link);
  }

  #light(link) {
    for (const trigger of this.#lit?.triggers ?? []) trigger.classList.remove("lit");
    for (const trigger of link.triggers) trigger.classList.add("lit");
    this.#lit = link;
    const lies = (found, { id, text }) => found.source === id && text.startsWith(found.text, found.start);
    const elsewhere = link.evidence.filter((found) => !this.#sources.some((source) => lies(found, source)));
    const panel = this.#passages;
    panel.replaceChildren(
      ...this.#sources.map((source) => passage(source.title, source.text, link.evidence.filter((found) => lies(found, source)))),
      ...elsewhere.map(({ source, text }) => passage(source, text, [{ start: 0, end: text.length }])), // as in a user's turn
    );
    panel.scrollTop = (panel.querySelector("mark")?.offsetTop ?? 0) - panel.clientHeight / 3;
    this.#note.textContent = link.meaning;
  }
}

function passage(title, text, ranges) {
  const slice = (from, to) => text.slice(from, to);
  const marked = weave(0, text.length, ranges, (from, to) => element("mark", {}, slice(from, to)), slice);
  return element("div", {}, element("h4", {}, title), element("p", { className: "prose" }, marked));
}
