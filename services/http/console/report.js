// One answer of the playground on the page. Offsets are UTF-16, as in JavaScript's strings.
import { badge, byId, element, weave } from "./dom.js";
import { EvidencePanel } from "./evidence.js";
import { briefReason, counted, fullReason } from "./wording.js";

const panel = new EvidencePanel(byId("evidence"));
const STRUCK_OUT = {
  blocked: "Struck-out text never reaches the reader: the answer stops before the flagged sentence.",
  unverified: "Struck-out text was not checked, so it is not released to the reader.",
  repaired: "The struck-out sentence never reaches the reader. The answer goes on from the text before it.",
};

function showStatus(status, summary) {
  Object.assign(byId("status"), { hidden: !status, className: `status ${status}`, textContent: status });
  byId("summary").textContent = summary;
}

const explain = (...parts) => byId("explanations").append(element("li", {}, ...parts));

export function clearReport() {
  for (const id of ["streamed", "findings", "explanations"]) byId(id).replaceChildren();
  panel.show([]);
  showStatus("", "");
}

export function markWordsOver(threshold, within = byId("streamed")) {
  for (const word of within.querySelectorAll(".word")) word.classList.toggle("over", word.dataset.score >= threshold);
}

export class Report {
  #pending = element("span", { className: "pending" });
  #text; // of the stream that is open: the answer, or its continuation
  #alerts;
  #arrived;
  #judged;
  #sentences = 0;
  #spans = 0;
  #byJudge = 0;
  #isContinued = false;

  constructor({ answer, sources }) {
    clearReport();
    byId("streamed").append(this.#pending);
    panel.show(sources.map((text, index) => ({ id: String(index), title: `Source ${index + 1}`, text })));
    this.#begin(answer);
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
    const byJudge = verdict.decided_by === "judge";
    const word = (from, to, { score }) => {
      const shaded = element("span", { className: "word", title: score.toFixed(2) }, this.#text(from, to));
      shaded.dataset.score = score;
      shaded.style.setProperty("--score", score);
      return shaded;
    };
    const words = (from, to) => weave(from, to, verdict.words, word, this.#text);
    const flag = (from, to, span) => {
      const mark = element("mark", { className: `span ${span.label}`, title: span.label }, words(from, to));
      panel.addTrigger(panel.addFinding(byId("findings"), span, byJudge ? badge("judge") : ""), mark);
      return mark;
    };
    const sentence = element("span", { className: "sentence" });
    sentence.append(weave(verdict.start, verdict.end, verdict.spans, flag, words));
    sentence.classList.toggle("withheld", verdict.release < verdict.end);
    const cited = verdict.citations.flatMap((citation) => citation.evidence);
    if (cited.length && !verdict.spans.length) panel.link(sentence, cited, "Supports the sentence");
    markWordsOver(verdict.threshold, sentence);
    this.#pending.before(sentence, byJudge ? tag("judge", "judge") : "");
    this.#judged = verdict.end;
    this.#sentences += Boolean(sentence.textContent.trim()); // white space at the end has a verdict of its own
    this.#spans += verdict.spans.length;
    this.#byJudge += byJudge;
    this.#alerts = this.#alerts.filter((alert) => alert.start >= verdict.end);
    this.arrive(this.#arrived);
  }

  /** What was written after the blocked sentence is dropped, as its generation would be cancelled. */
  goOn(continuation) {
    this.#pending.before(tag("scripted", "scripted continuation"));
    this.#isContinued = true;
    this.#begin(continuation);
  }

  done({ status, reason }) {
    this.#pending.classList.add("withheld");
    const isRepaired = this.#isContinued && status === "grounded";
    const tally = `${counted(this.#sentences, "sentence")}, ${counted(this.#spans, "flagged span")}`;
    showStatus(status, isRepaired ? "repaired: 1 sentence withheld" : briefReason(reason) || tally);
    if (reason) explain(fullReason(reason));
    if (Array.from(byId("streamed").querySelectorAll(".withheld")).some((own) => own.textContent.trim())) {
      explain(STRUCK_OUT[isRepaired ? "repaired" : status]);
    }
    if (this.#isContinued) explain("The continuation is scripted: it comes from the form, and no LLM wrote it. Its verdicts are real.");
    if (this.#byJudge) explain(`The LLM judge decided ${counted(this.#byJudge, "sentence")} that the detectors had doubts about.`);
  }

  fail(message) {
    showStatus("error", message);
    if (this.#arrived > this.#judged) explain("Grey text was not checked.");
  }

  #begin(text) {
    this.#text = (from, to) => text.slice(from, to);
    [this.#alerts, this.#judged] = [[], 0];
    this.arrive(0);
  }
}

const tag = (kind, text) => element("span", { className: `status tag ${kind}` }, text);
