"""Profiles: which base models the detectors use, and how much of them."""

from pathlib import Path

import msgspec

from groundwire.detectors.sentence.interface import Role


class BaseModel(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A Hugging Face name or a folder. `layers` is how many are run; None runs all."""

    name: str
    revision: str | None = None
    layers: int | None = None


class Gates(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """When a sentence goes on to a larger NLI model, by the log-odds that its worst word is wrong."""

    doubt: float = -0.4  # above it lie a third of real sentences
    opening_doubt: float = -2.5
    opening_chars: int = 300
    close_call: tuple[float, float] = (-0.5, 3.0)
    # Each model's share of the mean, when one, two or all three have read the sentence.
    shares: tuple[tuple[float, ...], ...] = ((1.0,), (0.3, 0.7), (0.1, 0.3, 0.6))


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    analyzer: BaseModel
    entailment: BaseModel
    aligner: BaseModel
    reviewer: BaseModel | None = None  # a larger NLI model, for the sentences that `entailment` doubts
    referee: BaseModel | None = None  # a larger one yet, for the close calls that `reviewer` leaves
    observer: BaseModel | None = None  # None reuses the analyzer's no-source pass
    source_tokens: int = 2048  # past this the analyzer reads retrieved passages
    answer_window: int = 384  # answer tokens that the analyzer sees before its window slides
    premise_chars: int = 560
    aligner_chars: int = 320  # of the premise
    gates: Gates = Gates()
    lens_vocabulary: int = 8192  # the commonest tokens, against which surprisal is measured

    def __post_init__(self) -> None:
        if self.referee and not self.reviewer:
            raise ValueError("a profile with a `referee` needs a `reviewer`")

    @property
    def roles(self) -> list[Role]:
        """Its sentence detectors."""
        return ["entailment", "aligner", "observer"] if self.observer else ["entailment", "aligner"]


PROFILES = {
    profile.name: profile
    for profile in (
        Profile(
            "small",
            # Its copying heads are in layers 18 and 19, so fewer layers would not see the sources repeat.
            analyzer=BaseModel("HuggingFaceTB/SmolLM2-135M-Instruct", layers=19),
            entailment=BaseModel("cross-encoder/nli-deberta-v3-xsmall"),
            aligner=BaseModel("cross-encoder/ms-marco-MiniLM-L6-v2", layers=3),
            reviewer=BaseModel("MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"),
            referee=BaseModel("MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli"),
        ),
        Profile(
            "large",
            analyzer=BaseModel("HuggingFaceTB/SmolLM2-1.7B-Instruct", layers=15),
            entailment=BaseModel("MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"),
            aligner=BaseModel("answerdotai/ModernBERT-base"),
            source_tokens=4096,
            premise_chars=900,
        ),
        Profile(
            "paper",
            analyzer=BaseModel("HuggingFaceTB/SmolLM2-1.7B-Instruct", layers=15),
            entailment=BaseModel("cross-encoder/nli-deberta-v3-large"),
            aligner=BaseModel("answerdotai/ModernBERT-base"),
            observer=BaseModel("TinyLlama/TinyLlama-1.1B-Chat-v1.0"),
            source_tokens=4096,
            premise_chars=900,
        ),
    )
}


def choose_profile(name: str, analyzer: str | None = None, layers: int | None = None) -> Profile:
    """`name` is a profile's, or a JSON file's."""
    if name not in PROFILES and not Path(name).is_file():
        raise ValueError(f"{name} is neither a file nor one of {', '.join(PROFILES)}")
    try:
        profile = PROFILES.get(name) or msgspec.json.decode(Path(name).read_text("utf-8-sig"), type=Profile)
    except msgspec.DecodeError as error:
        raise ValueError(f"{name}: {error}") from None
    base = BaseModel(analyzer) if analyzer else profile.analyzer
    return msgspec.structs.replace(
        profile, analyzer=msgspec.structs.replace(base, layers=layers or base.layers)
    )
