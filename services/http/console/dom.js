export const byId = (id) => document.getElementById(id);

/** Strings among the children become text nodes, so no text is ever parsed as HTML. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** The stretch from `start` to `end` as nodes: each of the `ranges` through `wrap`, and the gaps through `plain`. */
export function weave(start, end, ranges, wrap, plain) {
  const nodes = document.createDocumentFragment();
  for (const range of ranges.toSorted((a, b) => a.start - b.start)) {
    const from = Math.max(range.start, start);
    const to = Math.min(range.end, end);
    if (from >= to) continue;
    nodes.append(plain(start, from), wrap(from, to, range));
    start = to;
  }
  nodes.append(plain(start, end));
  return nodes;
}

export const note = (...children) => element("span", { className: "note" }, ...children);
export const badge = (name, text = name) => element("span", { className: `status ${name}` }, text);

/** Shows in `place` why `work` failed, or else nothing. */
export async function reporting(place, work) {
  try {
    await work();
    byId(place).textContent = "";
  } catch (error) {
    byId(place).textContent = error.message;
  }
}

export function onceAtRest(milliseconds, act) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(act, milliseconds);
  };
}
