"""The invented, model-labelled cases that come with the package, split by whole domains."""

from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Literal

from groundwire.detectors.training.data.case_files import read_cases
from groundwire.detectors.training.data.examples import Example, draw
from groundwire.detectors.training.data.templates import Template, Variant

Use = Literal["verifier", "fusion", "validation", "held-out"]
CONVERSATIONS, SHORT, DRILLS, EVERYDAY = "Conversations", "Short", "Drills", "Everyday"
_FOLDERS = {
    CONVERSATIONS: "conversations",
    SHORT: "short_conversations",
    DRILLS: "drills",
    EVERYDAY: "everyday",
}
_HELD_BACK = {CONVERSATIONS: 0.09, SHORT: 0.16}  # half for the fusion, and half for validation
# Named, so that a new domain never moves an old one to the other side.
_HELD_OUT = (
    "airline_travel",
    "cloud_apis",
    "history_geography",
    "legal_contracts",
    "pharmacy",
    "saas_billing",
)


def built_in_examples(task: str, use: Use) -> list[Example]:
    def variants(template: Template) -> list[Variant]:
        if use == "verifier":
            return template.scatter(3)
        # A report needs one fault in an answer, or catching either would count for both.
        twins = template.twins(1)
        return list(dict.fromkeys([*twins, *template.scatter(2)])) if use == "fusion" else twins

    return [
        example
        for path in _files(task)
        if _use(task, path) == use
        for example in read_cases(path, task, variants)
    ]


def _files(task: str) -> Iterator[Traversable]:
    return iter(sorted((files(__package__) / _FOLDERS[task]).iterdir(), key=lambda path: path.name))


def _use(task: str, path: Traversable) -> Use:
    domain, share = path.name.removesuffix(".toml"), _HELD_BACK.get(task, 0)
    if task == EVERYDAY and domain in _HELD_OUT:
        return "held-out"
    place = draw(domain)
    return "validation" if place < share / 2 else "fusion" if place < share else "verifier"
