"""The bundle that a benchmark of the service runs on."""

import atexit
import shutil
import tempfile
from pathlib import Path

import click


def _open(context, parameter, name):
    from benchmarks.rigs.tiny import tiny_bundle
    from groundwire.detectors.bundle.bundle import Bundle

    if name:
        return Bundle.open(name)
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return tiny_bundle(Path(folder))


bundle_option = click.option(
    "--bundle", callback=_open, help="A name or a folder. Unset: tiny random models."
)
