// Sends the form's answer through /v1/streams a word at a time, as a model would write it.
import { byId } from "./dom.js";
import { typedSources } from "./inputs.js";
import { Report, markWordsOver, showStatus } from "./report.js";
import { openSocket } from "./service.js";

const WORD_MS = 70;
const LONGEST_MS = 10_000; // a long answer goes faster
const SLIDER_REST_MS = 300;

let socket, shown, sliderTimer;
let threshold; // undefined until the slider moves: the model's own

function showThreshold(value) {
  byId("threshold").value = value;
  byId("threshold-value").value = value.toFixed(2);
}

async function sendAnswer(own, report, { question, sources, answer, policy }, paced) {
  let seq = 0;
  const send = (type, fields) => own.send(JSON.stringify({ type, stream: "playground", seq: seq++, ...fields }));
  send("start", { question, sources, policy, threshold, offsets: "utf16", word_scores: true });
  const words = answer.match(/\S{1,16}\s*|\s+/gu);
  const step = paced ? Math.ceil((words.length * WORD_MS) / LONGEST_MS) : words.length;
  for (let next = 0, sent = 0; next < words.length; next += step) {
    const text = words.slice(next, next + step).join("");
    send("delta", { text });
    report.arrive((sent += text.length));
    if (paced) await new Promise((resume) => setTimeout(resume, WORD_MS));
    if (own.readyState !== WebSocket.OPEN) return;
  }
  send("end");
}

function hangUp() {
  if (!socket) return;
  socket.onmessage = socket.onclose = null;
  socket.close();
}

function stream(record, paced) {
  hangUp();
  shown = record;
  const report = new Report(record.answer, record.sources);
  const own = (socket = openSocket());
  own.onopen = () => sendAnswer(own, report, record, paced);
  own.onclose = () => {
    showStatus("error", byId("unlock").hidden ? "The connection to the service closed." : "Enter the API key first.");
  };
  own.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (event.threshold && threshold === undefined) showThreshold(event.threshold);
    if (event.type === "error") showStatus("error", event.message);
    else report[event.type]?.(event);
    if (event.type === "done" || event.type === "error") hangUp();
  };
}

byId("inputs").addEventListener("submit", (event) => {
  event.preventDefault();
  const policy = byId("block").checked ? "block" : "flag";
  stream({ question: byId("question").value, sources: typedSources(), answer: byId("answer").value, policy }, true);
});
byId("inputs").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  byId("inputs").requestSubmit();
});
// The words follow the slider at once. Spans, labels and evidence are the service's, so it is asked again.
byId("threshold").addEventListener("input", ({ target }) => {
  threshold = target.valueAsNumber;
  showThreshold(threshold);
  markWordsOver(threshold);
  clearTimeout(sliderTimer);
  if (shown) sliderTimer = setTimeout(() => stream(shown, false), SLIDER_REST_MS);
});
