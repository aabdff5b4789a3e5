// The playground's form.
import { byId, element } from "./dom.js";
import { fetchJson } from "./service.js";

let examples = [];

export const typedSources = () => Array.from(byId("sources").querySelectorAll("textarea"), (box) => box.value);

function setSources(texts) {
  const fields = texts.map((value, index) => {
    const id = `source-${index}`;
    const remove = element("button", { type: "button", className: "quiet", hidden: texts.length === 1 }, "Remove");
    remove.ariaLabel = `Remove source ${index + 1}`;
    remove.onclick = () => {
      setSources(typedSources().toSpliced(index, 1));
      byId("add-source").focus();
    };
    const rows = texts.length === 1 ? 7 : 4;
    return element(
      "div",
      {},
      element("div", { className: "source-head" }, element("label", { htmlFor: id }, `Source ${index + 1}`), remove),
      element("textarea", { id, value, rows, placeholder: "Paste a passage or JSON that the model was given" }),
    );
  });
  byId("sources").replaceChildren(...fields);
}

function fillExample() {
  const example = examples[byId("example").value] ?? { question: "", sources: [""], answer: "" };
  byId("question").value = example.question;
  byId("answer").value = example.answer;
  setSources(example.sources);
}

export async function loadExamples() {
  examples = await fetchJson("v1/console/examples").catch(() => []); // the form works without them
  const menu = byId("example");
  menu.length = 1;
  menu.append(...examples.map((example, index) => new Option(example.title, index)));
  if (examples.length && !byId("answer").value && !typedSources().join("")) {
    menu.value = 0;
    fillExample();
  }
}

byId("example").addEventListener("change", fillExample);
byId("add-source").addEventListener("click", () => {
  const texts = typedSources();
  setSources([...texts, ""]);
  byId(`source-${texts.length}`).focus();
});
setSources([""]);
