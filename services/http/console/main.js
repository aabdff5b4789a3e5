import { byId } from "./dom.js";
import { loadExamples } from "./inputs.js";
import { refresh } from "./live.js";
import "./playground.js";
import { onUnlock } from "./service.js";

function showView() {
  const shown = location.hash === "#live" ? "#live" : "#playground";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === shown ? "page" : null;
    byId(`${link.hash.slice(1)}-view`).hidden = link.hash !== shown;
  }
  refresh();
}

addEventListener("hashchange", showView);
onUnlock(() => {
  loadExamples();
  refresh();
});
showView();
loadExamples();
