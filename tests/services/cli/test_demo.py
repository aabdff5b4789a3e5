import re

import pytest
from click.testing import CliRunner
from rich.console import Console

from benchmarks.rigs.scripted import scripted_transport
from groundwire.services.cli.main import main
from groundwire.services.demo import REPAIR_TITLE, load_examples, play_repair
from groundwire.streaming.client.client import Client


def demo(*options):
    run = CliRunner().invoke(main, ["demo", *options], env={"COLUMNS": "400"}, catch_exceptions=False)
    assert run.exit_code == 0
    return run.stdout


def statuses(output):
    return re.findall(r"^(\w+) \(score", output, re.MULTILINE)


def test_it_plays_every_example_and_a_repair(tiny):
    plain, repair = demo("--bundle", str(tiny.folder)).split(REPAIR_TITLE)
    assert all(plain.count(example.answer) == 1 for example in load_examples())
    assert (len(statuses(plain)), len(statuses(repair))) == (len(load_examples()), 1)


@pytest.mark.parametrize(
    ("wrong", "withheld", "status"),
    [([], 0, "grounded"), (["25"], 1, "grounded"), (["25", "50"], 2, "blocked")],
)
def test_the_repair_shows_what_really_happened(wrong, withheld, status):
    console = Console(record=True, width=400)
    with Client(scripted_transport(*wrong)) as guard:
        play_repair(load_examples()[0], guard, console)
    output = console.export_text()
    assert (output.count("withheld: The crossing"), statuses(output)) == (withheld, [status])
    assert output.count("the continuation is scripted") == bool(wrong)
    assert not any(f"takes {word}" in output.partition("The reader saw: ")[2] for word in wrong)


def test_the_shipped_bundle_finds_what_the_titles_promise():
    output, ferry = demo(), load_examples()[0]
    assert statuses(output) == ["flagged", "flagged", "flagged", "grounded", "grounded"]
    assert re.search(r'"[^"]*25[^"]*" .*\n +\[ferry-guide\] .*50 minutes', output)
    assert f"The reader saw: {ferry.answer.replace('25', '50')}\n" in output
