"""This checkout against another, in one run: CPU time, peak memory and time to ready.

python -m benchmarks.against OTHER FILE [--answers 30] [--bundle small --bundle fast]

Run `make install` in OTHER first. Both are used only as their manuals show. OTHER runs its `small`, and
this checkout each --bundle, which may be the folder of OTHER's.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import click
import httpx2
import msgspec

from benchmarks.rigs.service import Service
from groundwire.services.bench.workload import read_workload

# One thread, so that no core's idle spinning counts as work.
_ONE_THREAD = {"OMP_NUM_THREADS": "1"}
_SERVED_ANSWERS = 8
_EMBEDDED = """
import json, re, resource, sys, time
began = time.time()
from groundwire import Guard

def typed(answer):  # about ten tokens every quarter of a second
    for piece in re.findall(r"(?s).{1,45}", answer):
        time.sleep(0.25)
        yield piece

bundle, mode, records = *sys.argv[1:], json.load(sys.stdin)
with Guard(bundle=bundle) as guard:
    guard.check("Guests get free breakfast on weekdays.", ["The inn is 5 km away. Breakfast costs $9."])
    ready, used = time.time() - began, time.process_time()
    if mode == "whole":
        list(guard.check_many(records, in_flight=8))
    for record in records if mode == "live" else ():
        list(guard.stream(typed(record["answer"]), record["sources"], record["question"]))
    used = time.process_time() - used
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
print(json.dumps([ready, used / max(len(records), 1), peak]))
"""


def embedded(
    programs: Path, bundle: str, mode: str, records: list[dict], variables: dict[str, str]
) -> list[float]:
    """Seconds to the first verdict, CPU seconds for each answer, and the peak in GB."""
    command = [programs / "python", "-P", "-c", _EMBEDDED, bundle, mode]
    return json.loads(
        subprocess.check_output(command, input=json.dumps(records), text=True, env=os.environ | variables)
    )


def served(programs: Path, bundle: str, records: list[dict]) -> tuple[float, float]:
    """Seconds to ready, and GB over all its processes, with shared pages counted once."""
    began = time.time()
    # Ray's workers import from the working folder first, so each checkout is run from its own.
    in_checkout = ("env", "-C", str(programs.parents[1]))
    with Service(bundle, launcher=in_checkout, program=programs / "groundwire") as service:
        ready, peak = time.time() - began, 0
        for record in records:
            body = {name: record[name] for name in ("question", "sources", "answer")}
            httpx2.post(f"{service.url}/v1/check", json=body, timeout=300, trust_env=False).raise_for_status()
            peak = max(peak, sum(process.memory_full_info().pss for process in service.processes))
    return ready, peak / 1e9


def measure(programs: Path, bundle: str, records: list[dict]) -> dict[str, float]:
    embedded(programs, bundle, "whole", [], {})  # so that the models' files are in the page cache
    ready, _, _ = embedded(programs, bundle, "whole", [], {})
    _, whole, peak = embedded(programs, bundle, "whole", records, _ONE_THREAD)
    _, live, _ = embedded(programs, bundle, "live", records, _ONE_THREAD)
    serve_ready, serve_peak = served(programs, bundle, records[:_SERVED_ANSWERS])
    return {
        "CPU seconds for an answer given whole": whole,
        "CPU seconds for an answer streamed live": live,
        "Peak GB, eight answers at a time": peak,
        "Peak GB of `serve`": serve_peak,
        "Seconds to the first verdict of `Guard()`": ready,
        "Seconds until `serve` is ready": serve_ready,
    }


@click.command(help=__doc__)
@click.argument("other", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--answers", default=30)
@click.option("--bundle", "bundles", multiple=True, default=["small"])
def main(other: Path, file: str, answers: int, bundles: tuple[str, ...]) -> None:
    records = msgspec.to_builtins(read_workload(file, 1, print)[:answers])
    theirs = measure(other.resolve() / ".venv/bin", "small", records)
    for bundle in bundles:
        ours = measure(Path(sys.executable).parent, bundle, records)
        print(f"{bundle}\n{'':44}{'other':>8}{'this':>8}{'ratio':>8}")
        for name, figure in ours.items():
            print(f"{name:44}{theirs[name]:8.2f}{figure:8.2f}{theirs[name] / figure:8.2f}", flush=True)


if __name__ == "__main__":
    main()
