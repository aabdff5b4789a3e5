"""CPU time and peak memory of `check` on a file of each format, with a scripted detector. Linux only.

python -m benchmarks.files [--rows 10000]
"""

import random
import re
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click

from benchmarks.rigs.scripted import ScriptedDetector
from groundwire.services.cli.check import command
from groundwire.streaming.engine.embedded import EmbeddedTransport
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.files.records import read_records

SOURCES, SOURCE_SENTENCES, ANSWER_SENTENCES = 3, 14, 4  # about 3,000 and 300 characters


def invented_rows(count):
    """No text repeats, as Parquet and Excel would store it once."""
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghilmnoprstu", k=rng.randint(2, 8))) for _ in range(5_000)]

    def text(sentences):
        return " ".join(" ".join(rng.choices(words, k=12)).capitalize() + "." for _ in range(sentences))

    return [
        {
            "user_input": text(1),
            "retrieved_contexts": [text(SOURCE_SENTENCES) for _ in range(SOURCES)],
            "response": text(ANSWER_SENTENCES),
        }
        for _ in range(count)
    ]


def _forgetful_transport(*_):
    detector = ScriptedDetector()
    detector.answers = deque(maxlen=1)  # it would keep every answer, for tests to look at
    return EmbeddedTransport(Engine(detector))


def measure(path, rows):
    """Seconds of CPU for `check`, its peak megabytes, and seconds for the reading alone."""
    results, began = path.with_suffix(".results"), time.process_time()
    with (
        results.open("w") as out,
        path.with_suffix(".log").open("w") as log,
        redirect_stdout(out),
        redirect_stderr(log),
        patch("groundwire.services.guard._load_embedded", _forgetful_transport),
    ):
        try:
            command([str(path), "--json"])
        except SystemExit as ended:
            assert ended.code == 0
    checked = time.process_time()
    # `getrusage` would count the parent's memory too.
    kilobytes = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    assert sum(1 for _ in read_records(path)) == rows
    read = time.process_time()
    assert results.read_text().count('"grounded"') == rows
    return checked - began, kilobytes / 1024, read - checked


@click.command(help=__doc__)
@click.option("--rows", default=10_000, help="A tenth as many are checked too.")
def main(rows):
    from benchmarks.rigs.exports import WRITERS, export  # here, so that a measured process is without pyarrow

    invented = invented_rows(rows)
    with TemporaryDirectory() as folder:
        for name in WRITERS:
            for count in (rows // 10, rows):
                path = export(Path(folder), name, invented[:count])
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    seconds, megabytes, reading = fresh.submit(measure, path, count).result()
                print(
                    f"{name:14} {count:>7,} rows, {path.stat().st_size / 2**20:5.1f} MB: "
                    f"{seconds:5.1f} s of CPU ({reading:4.1f} s to read), {megabytes:4.0f} MB at most",
                    flush=True,
                )


if __name__ == "__main__":
    main()
