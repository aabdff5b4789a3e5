// Sends an answer through /v1/streams a word at a time, as a model would write it.
import { openSocket } from "./service.js";
import { learnThreshold } from "./threshold.js";

const WORD_MS = 70;
const LONGEST_MS = 10_000; // a long answer goes faster
const CONNECT_MS = 8000;
const PRECEDING_CHARS = 2000;

export class Playback {
  #socket = openSocket();
  #timer = setTimeout(() => this.#fail("The service did not answer."), CONNECT_MS);
  #record;
  #report;
  #paced;
  #stream;

  constructor(record, report, paced) {
    [this.#record, this.#report, this.#paced] = [record, report, paced];
    this.#socket.onclose = () => this.#fail("The service cannot be reached.");
    this.#socket.onmessage = ({ data }) => this.#hear(JSON.parse(data));
    this.#socket.onopen = () => {
      clearTimeout(this.#timer);
      this.#socket.onclose = () => this.#fail("The connection to the service was lost.");
      this.#send("playground", record.answer);
    };
  }

  stop() {
    clearTimeout(this.#timer);
    this.#stream = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
  }

  #fail(message) {
    this.stop();
    this.#report.fail(message);
  }

  #hear(event) {
    if (event.threshold && !this.#record.threshold) learnThreshold(event.threshold);
    if (event.type === "error") this.#fail(event.message);
    else if (event.type !== "done") this.#report[event.type]?.(event);
    else if (event.status === "blocked" && this.#record.policy === "repair" && event.stream === "playground") this.#repair(event);
    else {
      this.stop();
      this.#report.done(event);
    }
  }

  /** As the proxy does it: a new stream that names the blocked one, and brings the text that was released. */
  #repair({ stream, release }) {
    const released = this.#record.answer.slice(0, release);
    const joint = released ? this.#record.answer.slice(release).match(/^\s*/)[0] || " " : "";
    const text = joint + this.#record.continuation.trim();
    this.#report.goOn(text);
    this.#send("continuation", text, { continues: stream, preceding_text: released.slice(-PRECEDING_CHARS).toWellFormed() });
  }

  async #send(stream, answer, more) {
    const { question, sources, threshold } = this.#record;
    const policy = this.#record.policy === "flag" ? "flag" : "block";
    let seq = 0;
    const send = (type, fields) => this.#socket.send(JSON.stringify({ type, stream, seq: seq++, ...fields }));
    this.#stream = stream;
    send("start", { question, sources, policy, threshold, offsets: "utf16", word_scores: true, caller_id: "playground", ...more });
    const words = answer.match(/\S{1,16}\s*|\s+/gu) ?? [];
    const step = this.#paced ? Math.ceil((words.length * WORD_MS) / LONGEST_MS) : words.length;
    for (let next = 0, sent = 0; next < words.length; next += step) {
      const text = words.slice(next, next + step).join("");
      send("delta", { text });
      this.#report.arrive((sent += text.length));
      if (this.#paced) await new Promise((resume) => setTimeout(resume, WORD_MS));
      if (this.#stream !== stream) return;
    }
    send("end");
  }
}
