"""Any text ends in a verdict or a stated refusal. `--hypothesis-profile long` searches further."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from groundwire.detectors.text.arguments import ArgumentCheck
from groundwire.detectors.text.values import find_values
from groundwire.streaming.conversation import read_conversation
from tests.support.streams import check, exact_engine

PIECES = [
    *"""half past quarter to five FİVE ſix twenty-one million dozen noon May Sept. Monday 29 31 00 1e999 0 1
    12 2027 0000 9999 99999999999999999999999999 3.5 1,234 1/0 ½ ² ٣ ① 24:61 9:30 pm 2027-02-30 31/12/99
    % $ € km °C kg days weeks years ago of and not no total a@b.c http://[ <td> </a> &amp; ** ``` | ---
    [1] [99] ❌ ✅ İ ß ǅ
    The shop is open for you""".split(),
    *".,:;-+=/\"'(){}[]\n\t\u200b\u0301\x00",
]
texts = st.lists(
    st.tuples(st.sampled_from(PIECES) | st.text(max_size=3), st.sampled_from([" ", " ", ""]))
).map(lambda pairs: "".join(piece + gap for piece, gap in pairs))
records = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=8,
).map(json.dumps)


@pytest.fixture(scope="module")
def engine(tiny):
    return exact_engine(tiny)


@given(texts)
@example("HALF PAST FİVE")
def test_values_lie_inside_their_text(text):
    assert all(0 <= value.start < value.end <= len(text) for value in find_values(text))


@given(texts | records, texts, texts)
@example("HALF PAST FİVE", "", "It opens at 5:30.")
def test_no_text_is_an_internal_error_and_offsets_fit(engine, source, question, answer):
    result = check(engine, {"sources": [source], "question": question, "answer": answer})
    assert result.reason in (None, "no_sources", "unsupported_language")
    for span in result.spans:
        assert answer[span.start : span.end] == span.text
        assert all(source[found.start : found.end] == found.text for found in span.evidence)


@given(texts | records, texts | records)
def test_any_arguments_of_a_tool_call_can_be_checked(source, arguments):
    found = ArgumentCheck(read_conversation([source]))([(arguments, {})])
    assert all(argument.index == 0 for argument in found.unsupported)
