from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from groundwire.services.bench.proxy import proxy_lag
from groundwire.streaming.files.records import Record
from tests.support.http import RIGHT, SOURCE, WRONG


def test_the_benchmark_times_both_modes_and_refuses_a_withheld_answer(serve):
    def measure(sources):
        answer = SimpleNamespace(record=Record(sources=sources, answer=RIGHT + WRONG), deltas=[RIGHT, WRONG])
        return proxy_lag([answer] * 3, 1000, lambda upstream: nullcontext(serve(upstream=upstream)))

    assert {mode: len(row) for mode, row in measure([SOURCE]).items()} == {"hold_back": 4, "pass_through": 4}
    with pytest.raises(RuntimeError, match="withheld"):
        measure([])
