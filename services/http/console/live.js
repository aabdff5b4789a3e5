// The table of recent streams. It asks only while it is on the screen.
import { badge, byId, element, note, onceAtRest } from "./dom.js";
import { fetchJson, isLocked } from "./service.js";
import { followStream, openStream, startStreamDetails } from "./stream-details.js";
import { briefReason, duration, moment } from "./wording.js";

const REFRESH_MS = 1000;
const TYPING_REST_MS = 200;
let streams = [];
let rows = new Map(); // by what they show, so that an unchanged row keeps its focus and a click under way
let asked = 0;
let isAsking = false;
let showsTenants;

function row(stream) {
  const open = element("button", { className: "id", title: stream.id ?? stream.stream }, stream.id ?? stream.stream);
  open.dataset.stream = stream.stream;
  const labels = [...new Set(stream.flags.map((flag) => flag.label))].join(", ");
  const numbers = [stream.sentences, stream.score.toFixed(2), duration(stream.lag_ms)];
  return element(
    "tr",
    { onclick: () => openStream(stream) },
    element("td", { className: "name" }, element("div", {}, open, showsTenants && stream.tenant ? note(stream.tenant) : "")),
    element("td", {}, badge(stream.status), element("span", { className: "note wide" }, " ", briefReason(stream.reason))),
    element("td", { className: "wide" }, stream.spans || "–", " ", note(labels)),
    ...numbers.map((number) => element("td", { className: "number wide" }, number)),
    element("td", { className: "number note" }, moment(stream.updated)),
  );
}

function showRows() {
  const wanted = byId("live-status").value;
  const shown = streams.filter((stream) => !wanted || wanted.includes(stream.status));
  rows = new Map(shown.map((stream) => [JSON.stringify(stream), rows.get(JSON.stringify(stream)) ?? row(stream)]));
  const body = byId("streams");
  const focused = document.activeElement.dataset.stream;
  const fresh = [...rows.values()];
  if (fresh.length !== body.rows.length || fresh.some((own, index) => own !== body.rows[index])) {
    body.replaceChildren(...fresh);
    if (focused) body.querySelector(`[data-stream="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  }
  const isNarrowed = wanted || byId("live-find").value.trim();
  byId("live-note").textContent = shown.length ? "" : isNarrowed ? "No recent stream matches." : "No streams yet.";
}

function showTiles() {
  const count = (...statuses) => streams.filter((stream) => statuses.includes(stream.status)).length;
  const lags = streams.flatMap((stream) => stream.lag_ms ?? []).sort((a, b) => a - b);
  byId("count-all").textContent = streams.length;
  byId("count-flagged").textContent = count("flagged", "blocked");
  byId("count-unverified").textContent = count("unverified");
  byId("median-lag").textContent = duration(lags[lags.length >> 1]);
}

async function refresh() {
  const own = ++asked;
  isAsking = true;
  const reply = await fetchJson(`v1/recent?${new URLSearchParams({ find: byId("live-find").value.trim() })}`).catch((error) => error);
  if (own !== asked) return;
  isAsking = false;
  const hasFailed = reply instanceof Error;
  byId("live-fault").textContent = hasFailed ? reply.message + (isLocked() ? "" : " The list may be out of date. Trying again.") : "";
  if (hasFailed) return;
  streams = reply;
  showTiles();
  showRows();
  followStream(streams);
}

export const enterLive = () => byId("paused").checked || refresh();

export function startLive(caller) {
  showsTenants = !caller.tenant;
  startStreamDetails(caller);
  byId("live-status").addEventListener("change", showRows);
  byId("live-find").addEventListener("input", onceAtRest(TYPING_REST_MS, refresh));
  setInterval(() => isAsking || isLocked() || byId("live-view").hidden || document.hidden || enterLive(), REFRESH_MS);
}
