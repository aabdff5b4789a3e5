// The stream under review: its conversation, its answer and spans, and the evidence.
import { badge, byId, element, note } from "./dom.js";
import { EvidencePanel } from "./evidence.js";
import { SpanEditor } from "./span-editor.js";
import { fullReason, moment } from "./wording.js";

const TOOLS = { "mark-contradicted": "contradicted", "mark-unsupported": "unsupported", "mark-clear": null };
const panel = new EvidencePanel(byId("kept-evidence"));
export const editor = new SpanEditor(byId("kept-answer"), linkMarks);
let answer, sources, flagged;

// The service counts code points, and JavaScript UTF-16 units.
const ASTRAL = /[\u{10000}-\u{10FFFF}]/gu;
const inPoints = (text, offset) => offset - (text.slice(0, offset).match(ASTRAL)?.length ?? 0);

function inUnits(text, offset) {
  for (const { index } of text.matchAll(ASTRAL)) {
    if (index >= offset) break;
    offset += 1;
  }
  return offset;
}

const converted = (convert, text, range) => ({ ...range, start: convert(text, range.start), end: convert(text, range.end) });

function placed(found) {
  const ranges = sources.filter(({ id }) => id === found.source).map(({ text }) => [text, converted(inUnits, text, found)]);
  return ranges.find(([text, { start }]) => text.startsWith(found.text, start))?.[1] ?? found;
}

/** A mark lights the evidence of what the guard flagged in its place. */
function linkMarks(marks) {
  for (const [own, mark] of marks) {
    const span = flagged.find(({ start, end }) => own.start < end && start < own.end);
    if (span) panel.addTrigger(span.link, mark);
  }
}

export const labelBadge = (faithful) => (faithful === null ? "" : faithful ? badge("right", "✓ right") : badge("wrong", "✗ wrong"));
export const wrongRanges = () => editor.spans.map((span) => converted(inPoints, answer, span));

export function showKept(kept) {
  answer = kept.record.answer;
  sources = kept.evidence.map((source) => ({ ...source, title: `Source ${source.id}` }));
  panel.show(sources);
  byId("kept-findings").replaceChildren();
  flagged = kept.spans.map((span) => ({
    ...converted(inUnits, answer, span),
    link: panel.addFinding(byId("kept-findings"), { ...span, evidence: span.evidence.map(placed) }),
  }));
  const fixed = (kept.fixed ?? []).map((span) => converted(inUnits, answer, span));
  const turns = kept.turns.flatMap(({ by_user, text }) => [
    element("h4", {}, by_user ? "User" : "Assistant"),
    element("p", { className: "prose" }, text),
  ]);
  const facts = [kept.tenant, moment(kept.ended), `score ${kept.score.toFixed(2)}`].filter(Boolean).join(" · ");
  Object.assign(byId("kept-id"), { textContent: kept.id, title: kept.stream });
  byId("kept-status").replaceChildren(note(facts), " ", badge(kept.status), " ", labelBadge(kept.faithful));
  byId("kept-reason").textContent = kept.status === "blocked" ? "The answer is kept up to the sentence that was blocked." : fullReason(kept.reason);
  byId("kept-turns").replaceChildren(...turns);
  byId("kept-turns").scrollTop = byId("kept-turns").scrollHeight;
  getSelection().empty();
  editor.show(answer, kept.faithful === null ? flagged.map(({ start, end, label }) => ({ start, end, type: label })) : fixed);
  byId("kept-answer").scrollTop = 0;
  byId("kept-id").scrollIntoView({ block: "nearest" });
}

export function enableTools() {
  for (const id in TOOLS) byId(id).disabled = !editor.selected;
}

for (const [id, type] of Object.entries(TOOLS)) byId(id).addEventListener("click", () => editor.mark(type));
byId("span-tools").addEventListener("mousedown", (event) => event.preventDefault()); // which would end the selection
byId("next-span").addEventListener("click", () => editor.selectNextSpan());
document.addEventListener("selectionchange", enableTools);
