import pytest
import torch

from groundwire.detectors.nn.processor import choose_processor
from groundwire.detectors.sentence.entailment import LABELS, Entailment
from groundwire.detectors.training.data.everyday_cases import DRILLS
from groundwire.detectors.training.data.examples import Example, Mark
from groundwire.detectors.training.fit import entailment as fitting
from groundwire.detectors.training.fit.lessons import draw_lessons

CPU = choose_processor(gpu_share=0)


@pytest.fixture(scope="module")
def lessons(tiny):
    answer = "It opened in two stages. It is red and tall."
    marks = (Mark(13, 16, "contradicted"), Mark(31, 34, "unsupported"))
    example = Example(
        id="1", task="Own", group="1", sources=("It opened in 3 stages.",), answer=answer, spans=marks
    )
    return draw_lessons(tiny.manifest.profile, [example], 8 * 60, drills_share=0.6)


def test_sentences_share_a_lesson_and_labels_follow_their_words(lessons):
    query, labels, _ = lessons[0]
    wrong = {query.text[slice(*word)]: LABELS[n] for word, n in zip(query.words, labels, strict=True) if n}
    assert wrong == {"2": "contradiction", "red": "neutral"}


def test_packed_drills_keep_their_labels_and_part_each_minimal_pair(tiny):
    answers = {
        "It is grey.": (),
        "It is red.": (Mark(6, 9),),
        "It is tall.": (Mark(6, 10),),
        "It is low.": (),
    }
    examples = [
        Example(id=text, task=DRILLS, group="1", sources=("A low, grey bridge.",), answer=text, spans=marks)
        for text, marks in answers.items()
    ]
    packs = draw_lessons(tiny.manifest.profile, examples, 2, drills_share=1, packed=True)
    labelled = [
        {(query.text[slice(*word)], bool(n)) for word, n in zip(query.words, labels, strict=True)}
        - {("It", False), ("is", False), (".", False)}
        for query, labels, _ in packs
    ]
    assert sorted(map(sorted, labelled)) == [
        [("grey", False), ("tall", True)],
        [("low", False), ("red", True)],
    ]


def test_what_is_learnt_is_served_and_a_stopped_run_ends_the_same(tiny, lessons, tmp_path, monkeypatch):
    base, checkpoint = tiny.manifest.profile.entailment, tmp_path / "checkpoint"
    monkeypatch.setattr(fitting, "_STEPS_BETWEEN_SAVES", 20)
    monkeypatch.setattr(fitting, "_UNIT_LEARNING_RATE", 0.06)
    adapters = fitting.fit_entailment(base, lessons, checkpoint, CPU)
    query, labels, weights = lessons[0]
    served = Entailment(base, adapters, CPU).score([query])[0]["labels"].argmax(1)
    assert served[weights > 0].tolist() == labels[weights > 0].tolist()

    with pytest.raises(TypeError):
        fitting.fit_entailment(base, [*lessons[: 8 * 45], *[None] * (8 * 15)], checkpoint, CPU)
    resumed = fitting.fit_entailment(base, [*[None] * (8 * 40), *lessons[8 * 40 :]], checkpoint, CPU)
    torch.testing.assert_close(resumed, adapters)
