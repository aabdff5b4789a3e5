import pytest

from groundwire.detectors.text.spelling import respell


@pytest.mark.parametrize(
    "text", ["€24", "24 euros", "twenty-four euros", "24 EUR", "EUR 24", "price eur: 24"]
)
def test_a_price_has_its_sign_however_its_currency_is_named(text):
    assert respell(text).endswith("€24")


@pytest.mark.parametrize("text", ["seats: 24", "version 2.0.1", "an offer", "1234569"])
def test_other_numbers_stay_as_they_are(text):
    assert respell(text) == text
