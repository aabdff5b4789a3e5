"""From an answer's sentences to a detector's padded batches."""

from concurrent.futures import Future
from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundwire.detectors.nn.batches import in_batches
from groundwire.detectors.sentence.dispatch import Dispatch, OpenSentence
from groundwire.detectors.sentence.interface import LocalDispatcher, Query
from groundwire.detectors.sentence.pooling import CallPool
from groundwire.streaming.segmenter import Sentence


@given(st.lists(st.text(max_size=30), max_size=30), st.integers(0, 100))
def test_batches_are_of_like_length_fit_their_room_and_keep_the_order(texts, room):
    batches = []
    results = in_batches(lambda batch: batches.append(batch) or batch, texts, list(map(len, texts)), room)
    assert results == texts
    assert [len(text) for batch in batches for text in batch] == sorted(map(len, texts), reverse=True)
    assert all(len(batch) == 1 or len(batch) * len(batch[0]) <= room for batch in batches)


class Silent:
    batch_size = 2

    def __init__(self):
        self.sizes = []

    def submit(self, queries, origins):
        self.sizes.append(len(queries))
        return Future()


class Prompt(Silent):
    batch_size = 30

    def score(self, queries):
        self.sizes.append(len(queries))
        return [{} for _ in queries]


def test_each_detector_has_its_own_batch_size_and_a_silent_one_holds_up_no_other():
    silent, prompt = Silent(), Prompt()
    dispatch = Dispatch({"entailment": silent, "aligner": LocalDispatcher(prompt)})
    asked = dict.fromkeys(("entailment", "aligner"), Query("", "", ()))
    sentences = [OpenSentence(str(number), Sentence(0, "", ()), queries=asked) for number in range(600)]
    dispatch.add(sentences)
    for _ in range(40):
        dispatch.send()
        dispatch.collect()
    assert (silent.sizes, prompt.sizes) == ([2] * 8, [30] * 20)
    assert all(sentence.replies.keys() == {"aligner"} for sentence in sentences)


def test_calls_that_wait_share_a_batch_and_one_callers_fault_is_its_own():
    batches, begun, go_on = [], Event(), Event()

    def score(queries, traceparents):
        begun.set()
        go_on.wait(60)
        batches.append("".join(queries))
        assert traceparents == [query.upper() for query in queries]
        return [{"of": query} for query in queries] if "!" not in queries else 1 / 0

    def submit(text):
        return pool.submit(list(text), list(text.upper()))

    pool = CallPool(score, batch_size=4)
    submit("a")
    begun.wait(60)
    futures = {text: submit(text) for text in ("bc", "x", "d", "e", "f", "!", "g")}
    assert futures.pop("x").cancel()
    go_on.set()
    with pytest.raises(ZeroDivisionError):
        futures.pop("!").result(60)
    for text, future in futures.items():
        assert future.result(60) == [{"of": letter} for letter in text]
    assert batches == ["a", "bcde", "f!g", "f", "!", "g"]
