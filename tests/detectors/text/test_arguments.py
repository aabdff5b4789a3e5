import json

import pytest

from groundwire.detectors.text.arguments import ArgumentCheck
from groundwire.streaming.conversation import read_conversation

SAID = "Refund $20 on order A-1001, for three mugs. "
SAID += "I'm ann@example.com, 020 7946 0958, at 18 Alder St. Come on 4 May."
SCHEMA = {
    "properties": {"plan": {"$ref": "#/$defs/Plan"}, "fee": {"default": 250}},
    "$defs": {"Plan": {"enum": ["tier_2"]}},
}


@pytest.mark.parametrize(
    ("arguments", "unsupported", "unchecked"),
    [
        ({"order_id": "a1001", "amount": 20.0, "amount_cents": 2000, "email": "Ann@example.com"}, [], []),
        (
            {"order_id": "A-100", "amount": 2000, "email": "ann@example.org"},
            ["order_id", "amount", "email"],
            [],
        ),
        ({"total": 22.5, "quantity": 3, "phone": "+44 20 7946 0958"}, [], []),
        ({"items": [{"sku": "MUG-7"}, {"sku": "MUG-8"}]}, ["items[1].sku"], []),
        ({"address": "18 Alder Street, Leeds", "to": "81 Alder Street"}, ["to"], []),
        ({"date": "2027-05-04", "until": "2027-05-09"}, ["until"], []),
        ({"plan": "tier_2", "fee": 250, "urgent": True}, [], []),
        ({"reason": "arrived broken", "limit": 50}, [], ["reason", "limit"]),
    ],
)
def test_values_must_come_from_the_conversation_or_be_worked_out(arguments, unsupported, unchecked):
    check = ArgumentCheck(read_conversation(['{"sku": "MUG-7", "price": 7.5}'], SAID))
    found = check([(json.dumps(arguments), SCHEMA)])
    assert [own.path for own in found.unsupported] == unsupported
    assert found.unchecked == [f"tool_calls[0].{path}" for path in unchecked]


@pytest.mark.parametrize("arguments", ['{"order_id": "A-', '{"date": "2027-01-08"}'])
def test_what_cannot_be_told_is_named_and_not_passed_as_supported(arguments):
    found = ArgumentCheck(read_conversation([], "Book it for next Friday."))([(arguments, {})])
    assert (found.unsupported, len(found.unchecked)) == ([], 1)
