from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundwire.streaming.segmenter import (
    MAX_SENTENCE_WORDS,
    MAX_WORD_CHARS,
    Segmenter,
    split_sentences,
    split_words,
)

FRAGMENTS = [
    *"aZ19.,:!?'$%*|[]) \n\t。好é\u0301👩\u200d",
    "\r\n",
    "Dr",
    "p.m",
    "etc",
    "U.S",
    " The",
    "x" * 30,
    "3.5",
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=60).map("".join)


def sentences(text):
    return [sentence.text for sentence in split_sentences(text)]


@given(texts, st.sets(st.integers(0, 150)))
def test_any_cutting_gives_the_same_parts(text, cuts):
    segmenter = Segmenter()
    parts = [part for a, b in pairwise([0, *sorted(cuts), 10_000]) for part in segmenter.feed(text[a:b])]
    assert parts + segmenter.feed("", last=True) == Segmenter().feed(text, last=True)


@given(texts)
def test_one_character_at_a_time_gives_the_same_parts(text):
    segmenter = Segmenter()
    parts = [part for character in text for part in segmenter.feed(character)]
    assert parts + segmenter.feed("", last=True) == Segmenter().feed(text, last=True)


@given(st.one_of(texts, st.text()))
def test_sentences_tile_the_text_and_words_lose_nothing(text):
    assert "".join(sentences(text)) == text
    words = [word for sentence in split_sentences(text) for word in sentence.words]
    assert words == split_words(text) or any(len(word.text) == MAX_WORD_CHARS for word in words)
    assert all(text[word.start : word.end] == word.text for word in words)
    assert not text[sum(len(word.gap + word.text) for word in words) :].strip()


@pytest.mark.parametrize(
    "expected",
    [
        ["It costs $3.50.", " Pay Dr. J. Lee, e.g. by card."],
        ["It shuts at 5 p.m. on Fridays, and opens at 9 a.m.", " Call first!", " OK?"],
        ["Steps:", "\n\n1. **Unplug** it.", "\r\n2. Wait"],
        ["It opened in 1932.[1]", " It shut.[2][3]", "\n| Pro. Yearly | $5 |"],
        ["博物馆九点开门。", "周一闭馆。"],
        ["Hi.", " No.", " It is shut.", "  "],
    ],
)
def test_sentence_ends(expected):
    assert sentences("".join(expected)) == expected


def test_a_sentence_closes_as_soon_as_a_space_follows():
    assert Segmenter().feed("It opened in 1958. ")[-1].text == "It opened in 1958."


def test_a_number_is_held_until_it_cannot_grow():
    segmenter = Segmenter()
    assert [word.text for word in segmenter.feed("about 3.")] == ["about"]
    assert [word.text for word in segmenter.feed("5 km")] == ["3.5"]


@pytest.mark.parametrize("text", ["word " * 1000, "好" * 1000, "x" * 20_000, "-" * 20_000])
def test_text_without_stops_is_still_cut(text):
    lengths = [len(sentence.words) for sentence in split_sentences(text)]
    assert len(lengths) > 1
    assert max(lengths) == MAX_SENTENCE_WORDS
