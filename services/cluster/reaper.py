"""Outlives a `serve` that is killed, to end the processes that it leaves and remove its private folder.

Ray's two agents would stay, as they wait to report the loss to a process that has gone too.
"""

import select
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

_LOOK_SECONDS = 1


@contextmanager
def reaped_if_killed(folder: str) -> Iterator[None]:
    # In a session of its own, which Ctrl-C does not reach.
    command = [sys.executable, "-P", __file__, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as reaper:
        try:
            yield
        finally:
            reaper.kill()


def _reap(folder: str) -> None:
    parent = psutil.Process().parent()
    family: set[psutil.Process] = set()
    while parent and not select.select([sys.stdin], [], [], _LOOK_SECONDS)[0]:  # it ends with the parent
        with suppress(psutil.Error):
            family = {own for own in family if own.is_running()} | set(parent.children(recursive=True))
    for process in family - {psutil.Process()}:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _reap(sys.argv[1])
