"""What telemetry costs in CPU time, over a detector that costs next to nothing.

python -m benchmarks.telemetry_cost           a table, with and without export
python -m benchmarks.telemetry_cost STREAMS   one run under the present OTEL_* variables
"""

import os
import subprocess
import sys
import time

from benchmarks.rigs.observed import ObservedWorker
from benchmarks.rigs.worker import Rig, answer_events
from groundwire.services.telemetry.exposition import LocalMetrics
from groundwire.services.telemetry.json_logs import log_as_json
from groundwire.services.telemetry.sdk import Sdk

ANSWER = " ".join(
    ["The bridge over the river opened in 1932, and it carries about nine thousand cars a day."] * 8
)
STREAMS, RUNS = 100, 3


def one_run(streams, observed):
    """The worst case: one stream at a time, with a step after every delta of four characters."""
    sdk = Sdk("Analyzer", "1", LocalMetrics("Analyzer", "1").reader)
    log_as_json("info", "Analyzer", "1")
    rig = ObservedWorker() if observed else Rig()
    began = time.process_time()
    for number in range(streams):
        for event in answer_events(str(number), ANSWER, chunk=4):
            rig.write([event] if observed else event)
            rig.worker.turn()
        rig.run()
    sdk.flush()
    print(f"{1000 * (time.process_time() - began) / streams:.1f}")


def table():
    from benchmarks.rigs.otlp import Receiver

    with Receiver() as live, Receiver(silent=True) as hung:
        endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT"
        setups = {
            "no telemetry": (["--bare"], {}),
            "metrics and logs": ([], {}),
            "and every stream traced": ([], {endpoint: live.url}),
            "with a hung collector": ([], {endpoint: hung.url}),
        }
        for name, (options, variables) in setups.items():
            command = [sys.executable, "-m", __spec__.name, str(STREAMS), *options]
            runs = [
                subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
                for _ in range(RUNS)
            ]
            print(f"{name:<25}{min(float(run.stdout) for run in runs):6.1f} ms for each stream")


if __name__ == "__main__":
    one_run(int(sys.argv[1]), "--bare" not in sys.argv) if sys.argv[1:] else table()
