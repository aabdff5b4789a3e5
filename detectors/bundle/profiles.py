"""Profiles: which base models the detectors use, and how much of them."""

from pathlib import Path
from typing import Annotated

import msgspec

from groundwire.detectors.sentence.interface import Role


class BaseModel(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A Hugging Face name or a folder. `layers` is how many are run; None runs all."""

    name: str
    revision: str | None = None
    layers: int | None = None


class Tier(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One of the verifier's NLI models. The first reads every sentence."""

    model: BaseModel
    reads_once: bool = True  # if not, it reads the premise again with each sentence, attending both ways
    # It reads a sentence whose worst word the tier before gave log-odds between these.
    doubt: tuple[float, float] = (-100.0, 100.0)
    weight: float = 1.0  # in the mean of the tiers that read a sentence


class Rereading(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The first tier's model, without adapters, reads a doubtful sentence both ways with its best passages.

    Read one way, it misses plain contradictions that it was pretrained to find.
    """

    doubt: float = -1.3  # the log-odds of the worst word, above which it does so
    weight: float = 2.5  # a sure contradiction adds this to the log-odds of the worst words
    reach: float = 1.0  # those are the words within this of the worst


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    analyzer: BaseModel
    tiers: Annotated[tuple[Tier, ...], msgspec.Meta(min_length=1)]
    aligner: BaseModel
    rereading: Rereading | None = None
    observer: BaseModel | None = None  # None reuses the analyzer's no-source pass
    source_tokens: int = 2048  # past this the analyzer reads retrieved passages
    answer_window: int = 384  # answer tokens that the analyzer sees before its window slides
    premise_chars: int = 800  # of retrieved passages
    windows_chars: int = 1500  # of the windows around them, which the verifier attends to
    aligner_chars: int = 320  # of the premise
    lens_vocabulary: int = 8192  # the commonest tokens, against which surprisal is measured

    @property
    def roles(self) -> list[Role]:
        """Its sentence detectors."""
        return ["entailment", "aligner", "observer"] if self.observer else ["entailment", "aligner"]


_SMALL_LM, _LARGE_LM = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_LARGE_NLI = Tier(BaseModel("MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli"))
_MINILM = BaseModel("cross-encoder/ms-marco-MiniLM-L6-v2", layers=3)
PROFILES = {
    profile.name: profile
    for profile in (
        # Its copying heads are in layers 18 and 19, so fewer layers do not see the sources repeat.
        Profile("small", BaseModel(_SMALL_LM, layers=19), (_LARGE_NLI,), _MINILM, Rereading()),
        Profile(
            "fast",
            BaseModel(_SMALL_LM, layers=4),
            (Tier(BaseModel("cross-encoder/nli-deberta-v3-base")),),
            _MINILM,
        ),
        Profile(
            "large",
            BaseModel(_LARGE_LM, layers=15),
            (_LARGE_NLI,),
            BaseModel("answerdotai/ModernBERT-base"),
            Rereading(),
            source_tokens=4096,
        ),
        Profile(
            "paper",
            BaseModel(_LARGE_LM, layers=15),
            (Tier(BaseModel("cross-encoder/nli-deberta-v3-large"), reads_once=False),),
            BaseModel("answerdotai/ModernBERT-base"),
            observer=BaseModel("TinyLlama/TinyLlama-1.1B-Chat-v1.0"),
            source_tokens=4096,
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
