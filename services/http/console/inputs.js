// The playground's form. What is typed into it stays in this tab until the tab is closed.
import { byId, element, reporting } from "./dom.js";

const BLANK = { question: "", sources: [""], answer: "", continuation: "" };
const form = byId("inputs");
const menu = byId("example");
const texts = { own: BLANK }; // by the menu's values
const hasText = (text) => Object.values(text).flat().some(Boolean);
const typedSources = () => Array.from(byId("sources").querySelectorAll("textarea"), (box) => box.value);

const typedText = () => ({
  question: byId("question").value,
  sources: typedSources(),
  answer: byId("answer").value,
  continuation: byId("continuation").value,
});

export const typed = () => ({ ...typedText(), policy: form.elements.policy.value });

function setSources(sources) {
  const fields = sources.map((value, index) => {
    const id = `source-${index}`;
    const remove = element("button", { type: "button", className: "quiet", hidden: sources.length === 1 }, "Remove");
    remove.ariaLabel = `Remove source ${index + 1}`;
    remove.onclick = () => {
      setSources(typedSources().toSpliced(index, 1));
      edited();
      byId("add-source").focus();
    };
    const rows = sources.length === 1 ? 7 : 4;
    return element(
      "div",
      {},
      element("div", { className: "source-head" }, element("label", { htmlFor: id }, `Source ${index + 1}`), remove),
      element("textarea", { id, value, rows, placeholder: "Paste a passage or JSON that the model was given" }),
    );
  });
  byId("sources").replaceChildren(...fields);
}

function setPolicy(policy) {
  if (form.querySelector(`[name=policy][value=${policy}]:enabled`)) form.elements.policy.value = policy;
  byId("script").hidden = byId("continuation").disabled = form.elements.policy.value !== "repair";
}

function fill() {
  const text = texts[menu.value];
  for (const name of ["question", "answer", "continuation"]) byId(name).value = text[name];
  setSources(text.sources);
}

function save() {
  const draft = { own: texts.own, earlier: texts.earlier, chosen: menu.value, policy: form.elements.policy.value };
  menu.querySelector("[value=earlier]").hidden = !texts.earlier;
  reporting("draft-fault", () => {
    try {
      sessionStorage.setItem("draft", JSON.stringify(draft));
    } catch {
      throw new Error("This is too much text for the browser to keep, so a reload would lose it.");
    }
  });
}

/** An edited example becomes one's own text, and what was that stays within reach. */
function edited() {
  if (menu.value !== "own" && hasText(texts.own)) texts.earlier = texts.own;
  texts.own = typedText();
  menu.value = "own";
  save();
}

export function startInputs(caller, examples, { onOtherText, onOtherPolicy }) {
  const draft = JSON.parse(sessionStorage.getItem("draft")) ?? { own: BLANK, chosen: "0", policy: caller.policy };
  Object.assign(texts, examples, { own: draft.own, earlier: draft.earlier });
  for (const choice of form.elements.policy) {
    const sent = choice.value === "repair" ? "block" : choice.value;
    choice.disabled = sent !== caller.policy && !caller.may_override.includes("policy");
  }
  menu.append(...examples.map((example, index) => new Option(example.title, index)));
  menu.value = texts[draft.chosen] ? draft.chosen : "own";
  setPolicy(caller.policy);
  setPolicy(draft.policy);
  fill();
  save();

  form.addEventListener("input", ({ target }) => target instanceof HTMLTextAreaElement && edited());
  menu.addEventListener("change", () => {
    const { policy } = typed();
    const text = texts[menu.value];
    setPolicy(text.policy ?? (policy === "repair" && !text.continuation ? caller.policy : policy));
    fill();
    save();
    onOtherText();
  });
  byId("policies").addEventListener("change", ({ target }) => {
    setPolicy(target.value);
    save();
    onOtherPolicy();
  });
  byId("add-source").addEventListener("click", () => {
    const sources = typedSources();
    setSources([...sources, ""]);
    edited();
    byId(`source-${sources.length}`).focus();
  });
}
