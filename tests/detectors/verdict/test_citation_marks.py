import pytest

from groundwire.detectors.bundle.profiles import PROFILES
from groundwire.detectors.training.data.examples import Example, read_claims
from groundwire.detectors.verdict.citation_marks import CitationMarks

FERRY, MUSEUM = "The ferry leaves the north pier every hour.", "The museum charges adults nine euros."


@pytest.mark.parametrize(
    ("sources", "answer", "wrong"),
    [
        (
            (FERRY, MUSEUM),
            "The ferry leaves the north pier hourly [1]. Adults pay nine euros at the museum [2].",
            [],
        ),
        ((FERRY, MUSEUM), "The ferry leaves the north pier every hour [2].", ["2"]),
        ((FERRY, MUSEUM), "The ferry leaves the north pier every hour [3].", ["3"]),
        ((FERRY, MUSEUM), "The ferry leaves the north pier every hour [1][2].", []),
        (
            (FERRY, MUSEUM),
            "The ferry leaves the north pier [0]. The museum charges adults nine euros [1].",
            [],
        ),
        ((FERRY, MUSEUM), "Take the ferry. [1] The museum charges adults nine euros.", []),
        ((FERRY, MUSEUM), "Repeat the last part (step 4).", []),
        ((f"[2] {FERRY}\n[1] {MUSEUM}",), "The ferry leaves the north pier every hour [2].", []),
        (
            (f"Passage 1: {FERRY}\nPassage 2: {MUSEUM}",),
            "The ferry leaves the north pier (Passage 2).",
            ["2"],
        ),
        ((FERRY,), "The ferry leaves the north pier [4].", ["4"]),
    ],
)
def test_a_mark_must_name_a_source_that_exists_and_bears_on_its_sentence(sources, answer, wrong):
    index, claims = read_claims(
        Example(id="", task="", group="", sources=sources, answer=answer), PROFILES["small"]
    )
    marks = CitationMarks(index)
    assert [claim.sentence.words[word].text for claim in claims for word in marks.wrong(claim)] == wrong
