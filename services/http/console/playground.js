// Joins the form and the slider to a playback and its report.
import { byId, onceAtRest } from "./dom.js";
import { startInputs, typed } from "./inputs.js";
import { Playback } from "./playback.js";
import { Report, clearReport, markWordsOver } from "./report.js";
import { chosenThreshold, startThreshold } from "./threshold.js";

const SLIDER_REST_MS = 300;
const form = byId("inputs");
const results = byId("results");
let playback;

function play(paced) {
  playback?.stop();
  // If the page shrank while the answer is drawn again, it would scroll, and take the slider with it.
  results.style.minHeight = paced ? "" : `${results.offsetHeight}px`;
  const record = { ...typed(), threshold: chosenThreshold() };
  playback = new Playback(record, new Report(record), paced);
}

function clear() {
  playback?.stop();
  playback = null;
  results.style.minHeight = "";
  clearReport();
}

/** Always of what the form holds now. */
function checkAgain() {
  if (playback && form.checkValidity()) play(false);
  else clear();
}

export function startPlayground(caller, examples) {
  const afterSliding = onceAtRest(SLIDER_REST_MS, checkAgain);
  const fixed = ["policy", "threshold"].filter((name) => !caller.may_override.includes(name));
  byId("fixed-note").textContent = fixed.length ? `This key may not change its ${fixed.join(" or ")}.` : "";
  startInputs(caller, examples, { onOtherText: clear, onOtherPolicy: checkAgain });
  // The words follow the slider at once. Spans, labels and evidence are the service's, so it is asked again.
  startThreshold(caller, (threshold) => {
    markWordsOver(threshold);
    afterSliding();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    play(true);
    const { top } = byId("answer-title").getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) results.scrollIntoView();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    form.requestSubmit();
  });
  clear();
}
