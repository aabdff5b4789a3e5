// The table of recent streams. It asks only while it is on the screen.
import { byId, element, spoken } from "./dom.js";
import { fetchJson } from "./service.js";

const REFRESH_MS = 1000;
let asking = false;

const duration = (ms) => (ms == null ? "–" : ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

function row(stream) {
  const status = element("span", { className: `status ${stream.status}` }, stream.status);
  const numbers = [stream.sentences, stream.spans, stream.score.toFixed(2), duration(stream.lag_ms)];
  return element(
    "tr",
    {},
    element("td", {}, new Date(stream.updated * 1000).toLocaleTimeString()),
    element("td", { className: "id", title: stream.stream }, stream.stream),
    element("td", {}, status, " ", element("span", { className: "note" }, spoken(stream.reason ?? ""))),
    ...numbers.map((number) => element("td", { className: "number" }, number)),
  );
}

function show(streams) {
  const count = (...statuses) => streams.filter((stream) => statuses.includes(stream.status)).length;
  const lags = streams.flatMap((stream) => stream.lag_ms ?? []).sort((a, b) => a - b);
  byId("count-all").textContent = streams.length;
  byId("count-flagged").textContent = count("flagged", "blocked");
  byId("count-unverified").textContent = count("unverified");
  byId("median-lag").textContent = duration(lags[lags.length >> 1]);
  byId("streams").replaceChildren(...streams.map(row));
  byId("live-note").textContent = streams.length ? "" : "No streams yet.";
}

export async function refresh() {
  if (asking || byId("live-view").hidden || document.hidden || byId("paused").checked) return;
  asking = true;
  try {
    show(await fetchJson("v1/recent"));
  } catch (error) {
    byId("live-note").textContent = error.message;
  }
  asking = false;
}

setInterval(refresh, REFRESH_MS);
