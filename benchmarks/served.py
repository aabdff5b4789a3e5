"""Starts a broker and `groundwire serve` on this machine, and runs `groundwire bench` against them.

python -m benchmarks.served throughput load --data FILE [--bundle small] [other options of `bench`]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.rigs.broker import Broker
from benchmarks.rigs.service import GROUNDWIRE, Service, topic_settings


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.option("--bundle", default="small")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def main(bundle, arguments):
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        connection = broker.connection()
        topics = {f"GROUNDWIRE_{name.upper()}": value for name, value in topic_settings(connection).items()}
        with Service(bundle, connection, overload_seconds=3600) as service:
            command = [GROUNDWIRE, "bench", *arguments, "--bundle", bundle, "--url", service.url]
            sys.exit(subprocess.run(command, env=os.environ | topics, check=False).returncode)


if __name__ == "__main__":
    main()
