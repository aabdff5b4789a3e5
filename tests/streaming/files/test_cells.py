import json

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundwire.streaming.files.cells import cell_value
from groundwire.streaming.files.printed_lists import read_list

AWKWARD = st.text(st.sampled_from("'\"\\[]{}(), .\n\tab") | st.characters(exclude_categories=()))
PRINTERS = {
    "json": json.dumps,
    "python": repr,
    "numpy": lambda items: str(numpy.array(items, object)),
    "numpy's repr": lambda items: repr(numpy.array(items, object)),
}


@pytest.mark.parametrize("printer", PRINTERS)
@given(
    items=st.lists(AWKWARD, max_size=6) | st.lists(st.dictionaries(AWKWARD, AWKWARD, max_size=2), max_size=3)
)
def test_a_printed_list_is_read_back(printer, items):
    expected = json.loads(json.dumps(items))  # which joins halves of surrogate pairs
    assert json.loads(json.dumps(read_list(PRINTERS[printer](items)))) == expected


@pytest.mark.parametrize(
    ("cell", "sources"),
    [
        ("[np.str_('a'), np.str_('b')]", ["a", "b"]),
        ("('a',\xa0'b')", ["a", "b"]),
        ("['a\nb', 'c\\d']", ["a\nb", "c\\d"]),
        ("[(Document(page_content='a'), -0.5)]", [[{"page_content": "a"}, -0.5]]),
        (
            "[Document(metadata={'page': nan}, page_content='a')]",
            [{"metadata": {"page": None}, "page_content": "a"}],
        ),
        ("[]", []),
        ('[{"item": "lamp", "price": 3}]', ['[{"item": "lamp", "price": 3}]']),
    ],
)
def test_lists_of_passages(cell, sources):
    assert cell_value("sources", cell, in_cells=True) == sources


@pytest.mark.parametrize(
    "cell",
    ["[1] The bridge.", '["Help"](a.html) says so', "('a')", "['a'] and ['b']", "[print('a')]", "[" * 5_000],
    ids=lambda cell: cell[:20],
)
def test_other_text_is_one_source(cell):
    assert cell_value("sources", cell, in_cells=True) == cell


@pytest.mark.parametrize(
    "cell", ["['a', 'b", '["a", "b"', "['a', ...", str(numpy.array(["a"] * 1_001, object))]
)
def test_a_list_that_lost_some_passages_is_refused(cell):
    with pytest.raises(ValueError, match="cut short"):
        read_list(cell)


def test_a_list_too_large_for_pythons_parser_is_refused():
    with pytest.raises(ValueError, match="too many parts"):
        read_list(repr(["a"] * 100_000))
