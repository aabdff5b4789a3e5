"""HTML tags, ticks and crosses: what they say, and what is only layout."""

from collections.abc import Iterator

import regex

from groundwire.detectors.text.ranges import Range

_BLOCKS = (
    "p div br hr li ul ol dl dt h[1-6] section article header footer blockquote pre table details summary"
)
_INLINE = (
    "a b i u s em strong span code kbd mark small sub sup img dd thead tbody tfoot caption tr td th font "
    "html body main nav"
)
# Other names in angle brackets are placeholders, or XML whose names carry meaning.
_TAG = regex.compile(
    rf"(?i)</?(?:(?P<block>{_BLOCKS.replace(' ', '|')})|(?P<inline>{_INLINE.replace(' ', '|')}))"
    r"(?:\s+[\w-]+=[^<>]{0,2000})?\s?/?>"
)
_LINK = regex.compile(r"""(?i)(?:href|src)=["']?((?:https?://|mailto:|tel:|/)[^\s"'>]+)""")
_TICKS = dict.fromkeys("✅✓✔☑", "yes") | dict.fromkeys("❌✗✘✖❎🚫⛔", "no")
_TICK = regex.compile(rf"([{''.join(_TICKS)}])\ufe0f?")


def tag_ranges(text: str) -> Iterator[Range]:
    """Where the tags are, less the addresses in them: those can be wrong."""
    for tag in _TAG.finditer(text):
        link = _LINK.search(text, *tag.span())
        yield from ((tag.start(), link.start(1)), (link.end(1), tag.end())) if link else (tag.span(),)


def blank_tags(text: str) -> str:
    """As long as the text, so that offsets hold. Blocks become lines, and tables take Markdown's form."""
    pieces, cursor, in_table = [], 0, False
    for tag in _TAG.finditer(text):
        between, name, opens = (
            text[cursor : tag.start()],
            (tag["block"] or tag["inline"]).lower(),
            tag[0][1] != "/",
        )
        pieces.append(between.replace("\n", " ") if in_table else between)
        in_table = opens if name == "table" else in_table
        breaks = (name == "tr" and opens) or (tag["block"] and not in_table)
        blank = ("\n" if breaks else "|" if name in ("td", "th") and opens else "").ljust(len(tag[0]))
        if link := _LINK.search(tag[0]):
            blank = blank[: link.start(1)] + link[1] + blank[link.end(1) :]
        pieces.append(blank)
        cursor = tag.end()
    return "".join(pieces) + text[cursor:]


def tick_word(symbols: str) -> str | None:
    """The word that a tick or cross among the symbols stands for."""
    return _TICKS[found[1]] if (found := _TICK.search(symbols)) else None


def read_ticks(text: str) -> str:
    return _TICK.sub(
        lambda tick: _TICKS[tick[1]] + ":" * (text[tick.end() :][:2].strip()[:1].isalnum()), text
    )
