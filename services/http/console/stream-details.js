// One row of the live view, opened: why it was flagged, without any of its text.
import { badge, byId, element, note } from "./dom.js";
import { counted, duration, fullReason } from "./wording.js";

const UNITS = { chars: "characters", utf16: "UTF-16 units", utf8: "bytes" };
const dialog = byId("stream");
let shown, keepsText;

function flagRow(flag, unit) {
  const sources = flag.sources.flatMap((id, index) => [index ? ", " : "", element("code", {}, id)]);
  const evidence = sources.length ? [flag.label === "contradicted" ? ", against source " : ", closest source ", ...sources] : [", in no source"];
  const place = element("span", { className: "place" }, `${UNITS[unit]} ${flag.start}–${flag.end}`, ...evidence);
  const decider = flag.decided_by === "judge" ? badge("judge") : "";
  return element("li", { className: "finding" }, badge(flag.label), place, decider, note(flag.score.toFixed(2)));
}

function show(stream) {
  shown = stream;
  const facts = {
    Status: [badge(stream.status), " ", fullReason(stream.reason)],
    Stream: [element("code", {}, stream.stream)],
    ...(stream.tenant && { Tenant: [stream.tenant] }),
    Checked: [`${counted(stream.sentences, "sentence")}, highest score ${stream.score.toFixed(2)}`],
    Lag: [duration(stream.lag_ms)],
  };
  const terms = Object.entries(facts).flatMap(([name, parts]) => [element("dt", {}, name), element("dd", {}, ...parts)]);
  const more = stream.spans - stream.flags.length;
  const review = element("a", { href: `#review?${new URLSearchParams({ find: stream.stream })}`, onclick: () => dialog.close() }, "Find its text in Review");
  byId("stream-title").textContent = stream.id ?? stream.stream;
  byId("stream-details").replaceChildren(
    element("dl", { className: "facts" }, ...terms),
    element("ul", { className: "findings", ariaLabel: "Spans" }, ...stream.flags.map((flag) => flagRow(flag, stream.offsets))),
    element("p", { className: "note" }, more ? `And ${counted(more, "more span")}. ` : "", keepsText ? review : "No text is kept, as review is off."),
  );
}

export function openStream(stream) {
  show(stream);
  dialog.showModal();
}

export function followStream(streams) {
  const now = dialog.open && streams.find(({ stream }) => stream === shown.stream);
  if (now && JSON.stringify(now) !== JSON.stringify(shown)) show(now);
}

export function startStreamDetails(caller) {
  keepsText = caller.review;
  addEventListener("hashchange", () => dialog.close());
}
