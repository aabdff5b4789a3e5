// Finds out whose key this is, and shows the view that the address names.
import { byId } from "./dom.js";
import { enterLive, startLive } from "./live.js";
import { startPlayground } from "./playground.js";
import { enterReview, startReview } from "./review.js";
import { fetchJson, hasKey, isLocked } from "./service.js";

const RETRY_MS = 2000;
const VIEWS = new Map([["playground", () => {}], ["live", enterLive], ["review", enterReview]]);

function showView() {
  const [asked, query] = location.hash.slice(1).split("?");
  const shown = VIEWS.has(asked) ? asked : "playground";
  for (const link of document.querySelectorAll("nav a")) {
    const view = link.hash.slice(1);
    link.ariaCurrent = view === shown ? "page" : null;
    byId(`${view}-view`).hidden = view !== shown;
  }
  VIEWS.get(shown)(new URLSearchParams(query));
}

async function start() {
  let caller, examples;
  try {
    [caller, examples] = await Promise.all([fetchJson("v1/console/caller"), fetchJson("v1/console/examples")]);
  } catch (error) {
    byId("start-fault").textContent = isLocked() ? "" : `${error.message} Trying again.`;
    if (isLocked()) byId("key").focus();
    else setTimeout(start, RETRY_MS);
    return;
  }
  byId("start-fault").textContent = "";
  byId("caller").hidden = !hasKey();
  byId("tenant").textContent = caller.tenant;
  startPlayground(caller, examples);
  startLive(caller);
  startReview(caller);
  addEventListener("hashchange", showView);
  showView();
}

start();
