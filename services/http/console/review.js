// What a reviewer does: move through the queue, label, undo, delete and export.
import { byId, element, onceAtRest, reporting } from "./dom.js";
import { editor, enableTools, showKept, wrongRanges } from "./kept-stream.js";
import { Queue, showSummary } from "./review-queue.js";
import { fetchFile, fetchJson, isLocked } from "./service.js";

const TYPING_REST_MS = 200;
const EMPTY_REFRESH_MS = 3000;
const queue = new Queue((row) => inTurn(() => open(row)));
const undoable = []; // streams, as they were before their label
let current = null;
let isOn;
let waiting = 0;
let lastAction = Promise.resolve();

const address = ({ stream }) => `v1/reviews/${encodeURIComponent(stream)}`;
const rowOf = (kept) => queue.rows.find(({ stream }) => stream === kept?.stream);

/** One action at a time, in the order asked. */
function inTurn(action) {
  byId("review-on").ariaBusy = Boolean(++waiting);
  lastAction = lastAction
    .then(() => reporting("review-fault", action))
    .then(() => (byId("review-on").ariaBusy = Boolean(--waiting)));
}

/** A key that is pressed twice must not decide on an answer that nobody has seen yet. */
const onShown = (action) => () => current && !waiting && inTurn(action);

/** A listed stream may have expired since, or another reviewer may have deleted it. */
function unlessGone(error) {
  if (error.code !== "not_found") throw error;
}

async function open(row) {
  const found = row ? await fetchJson(address(row)).catch(unlessGone) : null;
  if (found === undefined) {
    const index = queue.rows.indexOf(rowOf(row));
    queue.rows = queue.rows.filter(({ stream }) => stream !== row.stream);
    return open(queue.rows[index] ?? queue.rows[0]);
  }
  current = found;
  byId("kept").hidden = !current;
  byId("queue-empty").hidden = Boolean(current);
  byId("queue-empty").textContent = byId("queue-find").value.trim()
    ? "No kept stream matches. Of the grounded ones, only a sample is kept."
    : byId("queue-show").value === "labelled"
      ? "Nothing is labelled yet."
      : "Nothing to review. Flagged and unverified streams, and a sample of grounded ones, appear here as they end.";
  queue.draw(current);
  if (current) showKept(current);
}

async function reload() {
  await queue.reload();
  if (rowOf(current)) queue.draw(current); // with whatever has been done to its spans
  else await open(queue.rows[0]);
}

async function neighbour(by) {
  const index = queue.rows.indexOf(rowOf(current)) + by;
  if (index === queue.rows.length && queue.hasOlder) await queue.loadOlder();
  return queue.rows[index];
}

async function move(by) {
  const row = await neighbour(by);
  if (row) await open(row);
}

async function goOnTo(row) {
  if (row) return open(row);
  await queue.reload();
  await open(rowOf(current) ?? queue.rows[0]);
}

async function save(kept, faithful, spans) {
  showSummary((await fetchJson(address(kept), "PUT", { faithful, spans })).summary);
  Object.assign(rowOf(kept) ?? {}, { faithful });
}

function showUndo() {
  const last = undoable.at(-1);
  byId("saved").hidden = !last;
  if (last) byId("saved-note").replaceChildren(element("span", { className: "id" }, last.kept.id), ` is marked ${last.faithful ? "right" : "wrong"}`);
}

async function label(faithful) {
  await save(current, faithful, faithful ? [] : wrongRanges());
  undoable.push({ kept: current, faithful });
  showUndo();
  await goOnTo(await neighbour(1));
}

async function undo() {
  const kept = undoable.at(-1)?.kept;
  if (!kept) return;
  await save(kept, kept.faithful, kept.fixed ?? []).catch(unlessGone);
  undoable.pop();
  showUndo();
  if (!rowOf(kept)) await queue.reload();
  await open(kept);
}

async function remove() {
  if (!confirm(`Delete ${current.id}, with its text and its label? This cannot be undone.`)) return;
  const { stream } = current;
  const next = await neighbour(1);
  await fetchJson(address(current), "DELETE").catch(unlessGone);
  undoable.splice(0, Infinity, ...undoable.filter(({ kept }) => kept.stream !== stream));
  showUndo();
  await queue.reload();
  await open(next ?? queue.rows[0]);
}

async function exportLabels() {
  const href = URL.createObjectURL(await fetchFile("v1/labels")); // a plain link could not carry the key
  element("a", { href, download: "labels.jsonl" }).click();
  URL.revokeObjectURL(href);
}

function onKey(event) {
  if (byId("review-view").hidden || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const key = event.key.toLowerCase();
  enableTools(); // the browser tells of a new selection only later
  const button = Array.from(document.querySelectorAll("[data-key]")).find((own) => own.dataset.key === key);
  if (key === "arrowleft" || key === "arrowright") editor.step(key === "arrowleft" ? -1 : 1, event.shiftKey);
  else if (button && (!event.repeat || "jks".includes(key))) button.click();
  else return;
  event.preventDefault();
}

export function enterReview(query) {
  if (!isOn) return;
  if (query.has("find")) [byId("queue-show").value, byId("queue-find").value] = ["all", query.get("find")];
  inTurn(reload);
}

export function startReview(caller) {
  isOn = caller.review;
  byId("review-off").hidden = isOn;
  byId("review-on").hidden = !isOn;
  if (!isOn) return;
  const clicks = {
    right: onShown(() => label(true)),
    wrong: onShown(() => label(false)),
    delete: onShown(remove),
    next: () => inTurn(() => move(1)),
    previous: () => inTurn(() => move(-1)),
    undo: () => inTurn(undo),
    export: () => reporting("review-fault", exportLabels),
    "queue-reload": () => inTurn(reload),
    "queue-older": () => inTurn(() => queue.loadOlder().then(() => queue.draw(current))),
  };
  for (const [id, click] of Object.entries(clicks)) byId(id).addEventListener("click", click);
  for (const button of document.querySelectorAll("[data-key]")) {
    button.ariaKeyShortcuts = button.dataset.key.toUpperCase();
    button.append(" ", element("kbd", { ariaHidden: true }, button.ariaKeyShortcuts));
  }
  byId("queue-show").addEventListener("change", ({ target }) => {
    target.blur(); // or the next key would choose from it
    inTurn(reload);
  });
  byId("queue-find").addEventListener("input", onceAtRest(TYPING_REST_MS, () => inTurn(reload)));
  addEventListener("keydown", onKey);
  setInterval(() => current || waiting || isLocked() || byId("review-view").hidden || document.hidden || inTurn(reload), EMPTY_REFRESH_MS);
}
