"""The most live streams that a processor carries, over several engines that share it."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import cycle, islice
from multiprocessing import get_context
from typing import NamedTuple

import torch

from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.detector import load_detector, load_tables
from groundwire.detectors.nn.processor import Precision, choose_processor
from groundwire.services.bench.load import run_load
from groundwire.services.bench.workload import Replayed
from groundwire.streaming.engine.embedded import EmbeddedTransport
from groundwire.streaming.engine.engine import Engine

_ANSWERS_IN_A_LANE, _LEAST_ANSWERS = 2, 4
_ENGINES_SHARE = 0.7  # of the GPU's memory; the rest is for their sentence detectors' batches
_RESOLUTION = 0.1


class Setup(NamedTuple):
    bundle: str
    precision: Precision
    engines: int
    threads: int  # for each engine


class Trial(NamedTuple):
    """The lags are those of the worst engine."""

    streams: int
    lag_p50_ms: float
    lag_p99_ms: float
    unverified: int


def most_streams(carries: Callable[[int], bool], first: int, limit: int) -> int:
    """Doubles the load until it is too much, and then closes in to within a tenth."""
    carried, too_many = 0, limit + 1
    streams = min(first, limit)
    while too_many - carried > max(1, _RESOLUTION * carried):
        carried, too_many = (streams, too_many) if carries(streams) else (carried, streams)
        streams = min(2 * streams, limit) if too_many > limit else (carried + too_many) // 2
    return carried


@contextmanager
def engines(setup: Setup, answers: Sequence[Replayed], rate: float) -> Iterator[Callable[[int], Trial]]:
    """Each is a process, as a replica is: one Python thread cannot keep a GPU busy."""
    with ExitStack() as stack:
        processes = [
            stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in range(setup.engines)
        ]

        def trial(streams: int, rate: float = rate) -> Trial:
            running, source = [], cycle(answers)
            for number, process in enumerate(processes):
                if lanes := len(range(number, streams, len(processes))):
                    own = list(islice(source, max(_ANSWERS_IN_A_LANE * lanes, _LEAST_ANSWERS)))
                    running.append(process.submit(_load, setup, own, lanes, rate))
            rows = [future.result() for future in running]
            p50, p99 = (max(row[name] for row in rows) for name in ("lag_p50_ms", "lag_p99_ms"))
            return Trial(streams, p50, p99, int(sum(row["unverified"] for row in rows)))

        trial(2 * setup.engines, math.inf)  # loads the models, and compiles
        yield trial


@cache
def _transport(setup: Setup) -> EmbeddedTransport:
    torch.set_num_threads(setup.threads)
    load_tables()
    processor = choose_processor(setup.precision, _ENGINES_SHARE / setup.engines)
    return EmbeddedTransport(Engine(load_detector(Bundle.open(setup.bundle), processor)), sheds=False)


def _load(setup: Setup, answers: Sequence[Replayed], lanes: int, rate: float) -> dict[str, float]:
    return run_load(_transport(setup), answers, lanes, rate)
