import pytest
import torch

from groundwire.detectors.nn.processor import choose_processor
from groundwire.detectors.sentence.verifier import LABELS, Verifier
from groundwire.detectors.training.data.examples import Example, Mark
from groundwire.detectors.training.fit import verifier as fitting
from groundwire.detectors.training.fit.lessons import Syllabus

CPU = choose_processor(gpu_share=0)


def example(answer, **labels):
    sources, question = ("It opened in 3 stages.",), "How did it open?"
    return Example(
        id=answer, task="Own", group="1", sources=sources, question=question, answer=answer, **labels
    )


@pytest.fixture(scope="module")
def syllabus(tiny):
    marks = (Mark(13, 16, "contradicted"), Mark(31, 34, "unsupported"))
    examples = [example("It opened in two stages. It is red and tall. Goodbye!", spans=marks)]
    return Syllabus(
        tiny.manifest.profile, [*examples, example("Quite so. Never.", wrong_somewhere=True)], 2 * 90
    )


def test_labels_follow_their_words_and_an_answer_without_spans_is_one_part(syllabus):
    parts = sorted(syllabus[0], key=lambda part: len(part.sentences))
    wrong = {
        query.text[slice(*word)]: LABELS[n]
        for part in parts
        for query, labels, *_ in part.sentences
        for word, n in zip(query.words, labels, strict=True)
        if n
    }
    assert wrong == {"2": "contradiction", "red": "neutral"}
    assert (parts[-1].wrong, [s.weights.sum() for s in parts[-1].sentences]) == (True, [0, 0])


def test_what_is_learnt_is_served_and_a_stopped_run_ends_the_same(tiny, syllabus, tmp_path, monkeypatch):
    tier, checkpoint = tiny.manifest.profile.tiers[0], tmp_path / "checkpoint"
    monkeypatch.setattr(fitting, "_UNIT_LEARNING_RATE", 0.06)
    lessons = [syllabus[number] for number in range(len(syllabus))]
    tuning = fitting.fit_verifier(tier, lessons, checkpoint, CPU)
    verifier = Verifier(tier, tuning, CPU)
    for part in lessons[0]:
        served = [verifier.score([s.query])[0]["labels"].argmax(1)[s.judged.numpy()] for s in part.sentences]
        assert any(labels.any() for labels in served) == part.wrong
        if len(served) == 1:
            assert served[0].tolist() == part.sentences[0].labels[part.sentences[0].judged].tolist()

    with pytest.raises(TypeError):
        fitting.fit_verifier(tier, [*lessons[: 2 * 80], *[1] * (2 * 10)], checkpoint, CPU)
    resumed = fitting.fit_verifier(tier, [*[1] * (2 * 75), *lessons[2 * 75 :]], checkpoint, CPU)
    torch.testing.assert_close(resumed, tuning)
