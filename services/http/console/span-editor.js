// An answer whose wrong ranges a reviewer can change. The browser's own selection says which words are meant,
// so a mouse, a finger and the arrow keys all work alike. Offsets are UTF-16.
import { element, weave } from "./dom.js";

export class SpanEditor {
  #place;
  #onDraw;
  #text = "";
  #words = [];
  #anchor = -1; // numbers of words, while the arrow keys move
  #cursor = -1;
  spans = [];

  /** `onDraw` gets the element of each of the `spans`, as a map. */
  constructor(place, onDraw) {
    [this.#place, this.#onDraw] = [place, onDraw];
  }

  show(text, spans) {
    [this.#text, this.spans, this.#anchor, this.#cursor] = [text, spans, -1, -1];
    const found = text.matchAll(/[\p{L}\p{N}\p{M}]+(?:[.,:'’][\p{L}\p{N}\p{M}]+)*|[\p{S}%]/gu);
    this.#words = Array.from(found, ({ 0: word, index }) => ({ start: index, end: index + word.length }));
    this.#draw();
  }

  /** Without the white space at its ends. Null if nothing of the answer is selected. */
  get selected() {
    const selection = getSelection();
    if (!selection.rangeCount) return null;
    const { startContainer, startOffset, endContainer, endOffset } = selection.getRangeAt(0);
    const [from, to] = [this.#offset(startContainer, startOffset), this.#offset(endContainer, endOffset)];
    const text = this.#text.slice(from, to);
    return text.trim() ? { start: to - text.trimStart().length, end: from + text.trimEnd().length } : null;
  }

  /** Gives the selection that type. Without one, it is no longer wrong. */
  mark(type) {
    const range = this.selected;
    if (!range) return;
    const rests = this.spans.flatMap((span) => [
      { ...span, end: Math.min(span.end, range.start) },
      { ...span, start: Math.max(span.start, range.end) },
    ]);
    const spans = [...rests, ...(type ? [{ ...range, type }] : [])].filter(({ start, end }) => this.#text.slice(start, end).trim());
    this.spans = spans.map((span) => this.#trimmed(span)).sort((a, b) => a.start - b.start);
    this.#draw();
    this.#select(range);
  }

  /** Selects the next or the previous word, or takes it into the selection. */
  step(by, extend) {
    if (!this.#words.length) return;
    const range = this.selected;
    if (range && JSON.stringify(range) !== JSON.stringify(this.#stretch)) {
      this.#anchor = this.#words.findIndex((word) => word.end > range.start);
      this.#cursor = this.#words.findLastIndex((word) => word.start < range.end);
    }
    this.#cursor = Math.min(Math.max(this.#cursor + by, 0), this.#words.length - 1);
    if (!extend || this.#anchor < 0) this.#anchor = this.#cursor;
    this.#select(this.#stretch);
  }

  selectNextSpan() {
    const from = this.selected?.start ?? -1;
    const span = this.spans.find(({ start }) => start > from) ?? this.spans[0];
    if (!span) return;
    this.#place.querySelectorAll("mark")[this.spans.indexOf(span)].focus();
    this.#select(span);
  }

  get #stretch() {
    const [a, b] = [this.#words[this.#anchor], this.#words[this.#cursor]];
    return a && b && { start: Math.min(a.start, b.start), end: Math.max(a.end, b.end) };
  }

  #trimmed({ start, end, type }) {
    const text = this.#text.slice(start, end);
    return { start: end - text.trimStart().length, end: start + text.trimEnd().length, type };
  }

  #draw() {
    const slice = (from, to) => this.#text.slice(from, to);
    const marks = new Map();
    const wrap = (from, to, span) => {
      const mark = element("mark", { className: `span ${span.type}`, title: span.type, tabIndex: 0 }, slice(from, to));
      mark.addEventListener("click", () => getSelection().isCollapsed && this.#select(span));
      return marks.set(span, mark).get(span);
    };
    this.#place.replaceChildren(weave(0, this.#text.length, this.spans, wrap, slice));
    this.#place.normalize();
    this.#onDraw(marks);
  }

  /** Of a point on the page. One outside the answer counts as its nearer end. */
  #offset(node, offset) {
    const before = new Range();
    before.selectNodeContents(this.#place);
    if (before.comparePoint(node, offset) <= 0) before.setEnd(node, offset);
    return before.toString().length;
  }

  #point(offset) {
    const texts = document.createTreeWalker(this.#place, NodeFilter.SHOW_TEXT);
    while (texts.nextNode() && offset > texts.currentNode.length) offset -= texts.currentNode.length;
    return [texts.currentNode, offset];
  }

  #select({ start, end }) {
    getSelection().setBaseAndExtent(...this.#point(start), ...this.#point(end));
    const [box, view] = [getSelection().getRangeAt(0), this.#place].map((own) => own.getBoundingClientRect());
    if (box.top < view.top || box.bottom > view.bottom) this.#place.scrollTop += box.top - view.top - view.height / 2;
  }
}
