from contextlib import nullcontext

import pytest

from groundwire.services.bench.proxy import proxy_lag
from groundwire.services.bench.workload import Replayed
from groundwire.streaming.files.records import Record
from tests.support.http import RIGHT, SOURCE, WRONG


def test_the_benchmark_times_each_api_in_both_modes_and_refuses_a_withheld_answer(serve):
    def measure(sources):
        answer = Replayed(Record(sources=sources, answer=RIGHT + WRONG), [RIGHT, WRONG])
        return proxy_lag([answer] * 2, 1000, lambda upstream: nullcontext(serve(upstream=upstream)))

    columns = [
        f"{api} {mode}" for api in ("chat", "responses", "messages") for mode in ("hold_back", "pass_through")
    ]
    assert {name: len(row) for name, row in measure([SOURCE]).items()} == dict.fromkeys(columns, 4)
    with pytest.raises(RuntimeError, match="withheld"):
        measure(["too large " * 100_001])
