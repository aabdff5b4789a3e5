"""A worker at half the load that it can carry, then at three times, then at half again.

python -m benchmarks.overload [--deadline 3]

The clock is the process's CPU time, and skips idle time, so other work on the machine does not count.
"""

import time
from itertools import count

import click
import torch

from benchmarks.bundle_option import bundle_option
from benchmarks.rigs.worker import Rig
from groundwire.detectors.detector import load_detector
from groundwire.streaming.events import Done, decode_outbound
from groundwire.streaming.files.records import Record, record_events

ADMITTED_SLOTS = 20_000  # room for about 20 of these streams
NUMBERS = count()


def write_stream(rig):
    number = next(NUMBERS)
    sources = [
        f"The order {number} has shipped. It will arrive on the {number % 28 + 1}th, with the invoice."
    ]
    answer = f"The order {number} has shipped. It will arrive in the morning. The invoice is in the box."
    rig.write(*record_events(Record(sources=sources, answer=answer), str(number), chunk=4))
    return str(number)


def turn(rig):
    began = time.process_time()
    rig.worker.turn()
    rig.now += time.process_time() - began
    rig.log.flush()


def capacity(rig):
    began = rig.now
    for _ in range(60):
        write_stream(rig)
    turn(rig)
    while rig.engine.busy:
        turn(rig)
    return 60 / (rig.now - began)


def offer(rig, rate, seconds):
    """Returns when each stream was due."""
    began, due = rig.now, {}
    for at in (began + number / rate for number in range(int(rate * seconds))):
        while rig.now < at:
            turn(rig)
            if not rig.engine.busy:
                rig.now = max(rig.now, at)
        now, rig.now = rig.now, at
        due[write_stream(rig)] = at
        rig.now = now
    return due


@click.command(help=__doc__)
@click.option("--deadline", default=3.0, help="The `overload_seconds` setting.")
@bundle_option
def main(deadline, bundle):
    torch.set_num_threads(1)
    slot_bytes = load_detector(bundle, cache_bytes=1 << 28).analyzer.pool.slot_bytes
    rig = Rig(load_detector(bundle, cache_bytes=ADMITTED_SLOTS * slot_bytes), overload_seconds=3600)
    rate = max(capacity(rig) for _ in range(2))
    rig = Rig(rig.engine.detector, overload_seconds=deadline)
    phases = [(load, offer(rig, load * rate, 4 * deadline)) for load in (0.5, 3, 0.5)]
    while rig.engine.busy or rig.worker.turn() or rig.engine.busy:
        turn(rig)
    rig.log.flush()
    events = ((record.timestamp / 1000, decode_outbound(record.value)) for record in rig.broker.verdicts[0])
    endings = {event.stream: (at, event.reason) for at, event in events if isinstance(event, Done)}
    print(f"it carries {rate:.1f} streams a second")
    for load, due in phases:
        waits = sorted(endings[name][0] - at for name, at in due.items())
        shed = sum(endings[name][1] == "overloaded" for name in due)
        print(
            f"{load}x for {4 * deadline:.0f} s: {len(due) - shed} judged, {shed} shed; "
            f"`done` after {waits[len(waits) // 2]:.2f} s (median), {waits[-1]:.2f} s (most)"
        )
    before, after = phases[0][1], phases[2][1]
    usual = 2 * max(endings[name][0] - at for name, at in before.items())
    late = [at for name, at in after.items() if endings[name][1] or endings[name][0] - at > usual]
    print(
        f"back under {usual:.2f} s, with nothing shed, {max(late) - min(after.values()):.1f} s after the peak"
    )


if __name__ == "__main__":
    main()
