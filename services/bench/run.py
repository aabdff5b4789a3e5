"""One run of the benchmarks: the parts asked for, on one workload."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path

import torch
from matplotlib.figure import Figure

from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.detector import BundleDetector, load_detector, load_tables
from groundwire.detectors.nn.loading import load_tokenizer, plain_tokenizer
from groundwire.detectors.nn.processor import choose_processor, share_cores
from groundwire.services.bench.baseline import Baseline
from groundwire.services.bench.cost import compare, position_cost
from groundwire.services.bench.load import run_load
from groundwire.services.bench.overhead import engine_overhead
from groundwire.services.bench.proxy import proxy_lag
from groundwire.services.bench.workload import Replayed, replayed
from groundwire.services.settings import Settings
from groundwire.streaming.client.kafka import KafkaTransport
from groundwire.streaming.client.websocket import WebSocketTransport
from groundwire.streaming.engine.embedded import EmbeddedTransport
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.files.records import Record
from groundwire.streaming.transport import Transport

Table = dict[str, dict[str, float]]  # by column
_ANSWERS_IN_A_LANE = 2
_LEAST_LOAD_ANSWERS = 4


class Bench:
    def __init__(
        self, settings: Settings, records: Sequence[Record], count: int, baseline: str, url: str | None
    ):
        self._settings, self._count, self._baseline_name, self._url = settings, count, baseline, url
        self._bundle = Bundle.open(settings.bundle)
        self.processor = choose_processor(settings.precision)
        tokenizer = plain_tokenizer(load_tokenizer(self._bundle.manifest.profile.analyzer))
        self._answers = [replayed(record, tokenizer) for record in records]

    @cached_property
    def _detector(self) -> BundleDetector:
        load_tables()
        return load_detector(self._bundle, self.processor)

    @cached_property
    def _baselines(self) -> dict[str, Baseline]:
        """As it is published, and then in bf16 where the processor has it, as a careful user would run it."""
        device, fastest = self.processor.device, choose_processor().floats
        formats = {"each answer": torch.float32} | (
            {"bf16 baseline": fastest} if fastest != torch.float32 else {}
        )
        return {name: Baseline(self._baseline_name, device, dtype) for name, dtype in formats.items()}

    def _take(self, count: int) -> list[Replayed]:
        return list(islice(cycle(self._answers), count))

    def cost(self) -> Table:
        return compare(self._detector, self._baselines, self._take(self._count))

    def position(self) -> Table:
        return {"one stream": position_cost(self._detector, self._answers[0])}

    def overhead(self) -> Table:
        return {"engine": engine_overhead(self._answers)}

    def throughput(self) -> Table:
        """Every delta is sent at once."""
        table: Table = {}
        for name, transport in self._transports():
            speed = run_load(transport, self._take(4 * self._count), 4 * self._count, math.inf)[
                "tokens_per_s"
            ]
            table[name] = {"tokens_per_s": speed}
            table[name]["against_embedded"] = speed / table["embedded"]["tokens_per_s"]
        return table

    def load(self, lanes: Sequence[int], rate: float, plot: Path) -> Table:
        table: Table = {}
        figure = Figure(figsize=(6.4, 4), layout="constrained")
        axes = figure.subplots()
        for name, transport in self._transports():
            rows = []
            for count in lanes:
                answers = self._take(max(_ANSWERS_IN_A_LANE * count, _LEAST_LOAD_ANSWERS))
                rows.append(run_load(transport, answers, count, rate))
                table[f"{name} x{count}"] = rows[-1]
            (line,) = axes.plot(lanes, [row["lag_p50_ms"] for row in rows], marker="o", label=f"{name}, p50")
            axes.plot(
                lanes,
                [row["lag_p99_ms"] for row in rows],
                "x--",
                color=line.get_color(),
                label=f"{name}, p99",
            )
        axes.set(
            xlabel=f"Live streams at {rate:g} tokens/s", ylabel="Last token to verdict (ms)", yscale="log"
        )
        axes.set_xticks(lanes)
        axes.grid(alpha=0.3, which="both")
        axes.legend(fontsize="small")
        figure.savefig(plot, dpi=110)
        first = self._take(_LEAST_LOAD_ANSWERS)
        *_, fastest = self._baselines.values()
        one_pass = sum(fastest.once([answer]) for answer in first) / len(first)
        for row in table.values():
            row["times_sooner_than_one_pass"] = 1e3 * one_pass / row["last_token_to_done_ms"]
        return table

    def proxy(self, rate: float, upstream_port: int) -> Table:
        if not self._url:
            raise ValueError("timing the proxy needs --url")
        return proxy_lag(self._take(self._count + 1), rate, self._url, self._settings.api_key, upstream_port)

    def _transports(self) -> Iterator[tuple[str, Transport]]:
        """One at a time, each warmed up. The embedded one is what `Guard()` uses."""
        for name, transport in self._connect():
            with closing(transport):
                run_load(transport, self._answers[-2:], 2, math.inf)
                yield name, transport

    def _connect(self) -> Iterator[tuple[str, Transport]]:
        engine, threads = Engine(self._detector), torch.get_num_threads()
        share_cores()
        yield "embedded", EmbeddedTransport(engine)
        torch.set_num_threads(threads)  # the baseline gets every core
        if self._settings.connection:
            yield "kafka", KafkaTransport(self._settings.connection)
        if self._url:
            yield "http", WebSocketTransport(self._url, self._settings.api_key)
