import pytest

from groundwire.detectors.detector import load_detector
from groundwire.streaming.engine.engine import Engine
from tests.support.streams import check

ENGLISH = (
    "The museum opens at nine. Its café serves gazpacho, patatas bravas, tortilla española, pulpo gallego."
)


@pytest.fixture(scope="module")
def engine(tiny):
    return Engine(load_detector(tiny))


@pytest.mark.parametrize(
    "answer",
    [
        "博物馆上午9点开门。周一闭馆。",
        "博物館は午前9時に開館します。",
        "Музей открывается в девять утра каждый день.",
        "El museo abre a las nueve de la mañana todos los días.",
        "Das Museum öffnet jeden Tag um neun Uhr morgens.",
        "Le musée ouvre à neuf heures tous les jours.",
        "Sí. Abre temprano. Cierra tarde.",
        "はい",
    ],
)
def test_other_languages_end_unverified(engine, answer):
    result = check(engine, {"sources": [ENGLISH], "answer": answer}, threshold=1)
    assert (result.status, result.reason) == ("unverified", "unsupported_language")


@pytest.mark.parametrize(
    "answer",
    [
        "Bon appétit! The café is open, and its motto is carpe diem.",
        "The 岚溪陶瓷博物馆 opens at nine with a tour.",
        "Menu:\n- gazpacho, patatas bravas, tortilla española, pulpo gallego",
        "Zoë Mañérac, José Ibáñez, François Lefèvre",
        "Yes.",
        "Dose: 5 mg/kg q8h IV",
    ],
)
def test_a_few_foreign_words_are_scored_as_usual(engine, answer):
    assert check(engine, {"sources": [ENGLISH], "answer": answer}, threshold=1).status == "grounded"


def test_nothing_is_released_from_the_first_foreign_sentence_on(engine):
    answer = "It opens at nine. El museo cierra a las cinco de la tarde. It is free."
    assert check(engine, {"sources": [ENGLISH], "answer": answer}, threshold=1).release == len(
        "It opens at nine."
    )


def test_sources_that_are_all_foreign_cannot_be_judged(engine):
    case = {"sources": ["博物馆每周二至周日上午九点开门，周一闭馆。"], "answer": "The museum opens at nine."}
    assert check(engine, case).reason == "unsupported_language"
