import re

from click.testing import CliRunner

from groundwire.services.cli.main import main
from groundwire.services.demo import load_examples


def demo(*options):
    run = CliRunner().invoke(main, ["demo", *options], env={"COLUMNS": "400"}, catch_exceptions=False)
    assert run.exit_code == 0
    return run.stdout


def statuses(output):
    return re.findall(r"^(\w+) \(score", output, re.MULTILINE)


def test_it_plays_every_example(tiny):
    output = demo("--bundle", str(tiny.folder))
    assert all(output.count(example.answer) == 1 for example in load_examples())
    assert len(statuses(output)) == len(load_examples())


def test_the_shipped_bundle_finds_what_the_titles_promise():
    output = demo()
    assert statuses(output) == ["flagged", "flagged", "flagged", "grounded"]
    assert re.search(r'"[^"]*25[^"]*" .*\n +\[ferry-guide\] .*50 minutes', output)
