// One stream's answer, findings and evidence on the page. Offsets are UTF-16, as in JavaScript's strings.
import { byId, counted, element, spoken, weave } from "./dom.js";

export function showStatus(status, summary) {
  Object.assign(byId("status"), { hidden: false, className: `status ${status}`, textContent: status });
  byId("summary").textContent = summary;
}

export function markWordsOver(threshold, within = byId("streamed")) {
  for (const word of within.querySelectorAll(".word")) word.classList.toggle("over", word.dataset.score >= threshold);
}

export class Report {
  #answer;
  #sources;
  #pending = element("span", { className: "pending" });
  #alerts = [];
  #arrived = 0;
  #judged = 0;
  #sentences = 0;
  #spans = 0;

  constructor(answer, sources) {
    this.#answer = answer;
    this.#sources = sources;
    byId("streamed").replaceChildren(this.#pending);
    byId("findings").replaceChildren();
    this.#light([], [], "");
    showStatus("streaming", "");
  }

  arrive(offset) {
    this.#arrived = offset;
    const underline = (from, to) => element("span", { className: "alert" }, this.#text(from, to));
    this.#pending.replaceChildren(weave(this.#judged, offset, this.#alerts, underline, this.#text));
  }

  alert(alert) {
    this.#alerts.push(alert);
    this.arrive(this.#arrived);
  }

  verdict(verdict) {
    const word = (from, to, { score }) => {
      const shaded = element("span", { className: "word", title: score.toFixed(2) }, this.#text(from, to));
      shaded.dataset.score = score;
      shaded.style.setProperty("--score", score);
      return shaded;
    };
    const words = (from, to) => weave(from, to, verdict.words, word, this.#text);
    const flag = (from, to, span) => this.#flag(span, words(from, to));
    const sentence = element("span", { className: "sentence" });
    sentence.append(weave(verdict.start, verdict.end, verdict.spans, flag, words));
    sentence.classList.toggle("withheld", verdict.release < verdict.end);
    const cited = verdict.citations.flatMap((citation) => citation.evidence);
    if (cited.length && !verdict.spans.length) this.#link([sentence], cited, "Supports the sentence");
    markWordsOver(verdict.threshold, sentence);
    this.#pending.before(sentence);
    this.#judged = verdict.end;
    this.#sentences += 1;
    this.#alerts = this.#alerts.filter((alert) => alert.start >= verdict.end);
    this.arrive(this.#arrived);
  }

  done(done) {
    this.#pending.classList.add("withheld");
    const tally = `${counted(this.#sentences, "sentence")}, ${counted(this.#spans, "flagged span")}`;
    showStatus(done.status, done.reason ? spoken(done.reason) : tally);
  }

  #text = (from, to) => this.#answer.slice(from, to);

  #flag(span, words) {
    const mark = element("mark", { className: `span ${span.label}`, title: span.label }, words);
    const finding = element(
      "button",
      { type: "button", className: `finding ${span.label}` },
      element("span", { className: "status" }, span.label),
      element("q", {}, span.text),
      element("span", { className: "note" }, span.score.toFixed(2)),
    );
    byId("findings").append(element("li", {}, finding));
    const closest = span.evidence.length ? "The closest that the sources come" : "Nothing in the sources says this";
    const light = this.#link([mark, finding], span.evidence, span.label === "contradicted" ? "Contradicts the span" : closest);
    if (this.#spans++ === 0) light();
    return mark;
  }

  #link(triggers, evidence, note) {
    const light = () => this.#light(triggers, evidence, note);
    for (const trigger of triggers) {
      trigger.tabIndex = 0;
      for (const type of ["pointerenter", "focus", "click"]) trigger.addEventListener(type, light);
    }
    return light;
  }

  #light(triggers, evidence, note) {
    for (const lit of document.querySelectorAll(".lit")) lit.classList.remove("lit");
    for (const trigger of triggers) trigger.classList.add("lit");
    const passages = this.#sources.map((text, index) => {
      const own = evidence.filter((found) => found.source === String(index));
      const slice = (from, to) => text.slice(from, to);
      const marked = weave(0, text.length, own, (from, to) => element("mark", {}, slice(from, to)), slice);
      return element("div", {}, element("h3", {}, `Source ${index + 1}`), element("p", { className: "prose" }, marked));
    });
    const panel = byId("evidence");
    panel.replaceChildren(...passages);
    panel.scrollTop = (panel.querySelector("mark")?.offsetTop ?? 0) - panel.clientHeight / 3;
    byId("evidence-note").textContent = note;
  }
}
