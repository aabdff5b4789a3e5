"""What each folder may import, even inside a function."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FORBIDDEN = {
    "streaming": ["torch", "transformers", "ray", "groundwire.detectors", "groundwire.services"],
    "detectors": [
        "kafka",
        "ray",
        "groundwire.services",
        "groundwire.streaming.log",
        "groundwire.streaming.client",
    ],
    "services": [],
}
# The folders install only under `groundwire`, and tests do not install at all.
NOT_INSTALLED = [*FORBIDDEN, "tests", "benchmarks"]


def imported(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def breaches(source, folder):
    """`folder` is the source's, from the root."""
    top, package = folder.parts[0], ".".join(["groundwire", *folder.parts])
    forbidden = tuple(f"{name}." for name in [*FORBIDDEN[top], *NOT_INSTALLED])
    return [
        name
        for name in imported(source, package)
        # The public package's own names lead to `services`.
        if f"{name}.".startswith(forbidden) or (top != "services" and name.rpartition(".")[0] == "groundwire")
    ]


@pytest.mark.parametrize("top", FORBIDDEN)
def test_a_folder_imports_only_what_it_may(top):
    found = {
        str(path): breaches(path.read_text("utf-8"), path.parent.relative_to(ROOT))
        for path in (ROOT / top).rglob("*.py")
    }
    assert found
    assert {path: names for path, names in found.items() if names} == {}


def test_benchmarks_do_not_import_the_tests():
    found = [
        name for path in (ROOT / "benchmarks").rglob("*.py") for name in imported(path.read_text("utf-8"), "")
    ]
    assert found
    assert [name for name in found if name.startswith(("tests.", "pytest"))] == []


@pytest.mark.parametrize(
    "source",
    [
        "def late():\n    import torch.nn",
        "from ray import serve",
        "from groundwire import Guard",
        "from ...services import guard",
        "import detectors.bundle",
    ],
)
def test_each_way_of_importing_is_seen(source):
    assert breaches(source, Path("streaming/client"))


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("services.cluster.app", {"torch", "transformers"}),
        ("detectors.detector", {"transformers.modeling_utils", "sklearn", "matplotlib"}),
        ("detectors.sentence.verifier", {"transformers.modeling_utils", "pint", "py3langid"}),
    ],
)
def test_a_process_does_not_import_what_it_does_not_use(module, unwanted):
    code = f"import sys, groundwire.{module}; print(*sys.modules)"
    assert unwanted & set(subprocess.check_output([sys.executable, "-c", code], text=True).split()) == set()
