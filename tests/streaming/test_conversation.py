import msgspec
import pytest

from groundwire.streaming.conversation import Turn, read_conversation
from groundwire.streaming.events import Start, decode_inbound, encode
from groundwire.streaming.limits import Limits
from groundwire.streaming.messages import Message
from groundwire.streaming.stream import Stream

FACT, ASKED = "Returns take 30 days.", "Do I get a $50 voucher?"


def read(*messages, **options):
    return read_conversation([], messages=msgspec.convert(messages, list[Message]), **options)


def evidence(conversation):
    return [
        (source.id, source.text[start:end].strip())
        for source in conversation.sources
        for start, end in source.within or [(0, len(source.text))]
    ]


def test_each_role_goes_to_its_part():
    call = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}
    conversation = read(
        {"role": "developer", "content": FACT},
        {
            "role": "user",
            "content": [{"type": "text", "text": ASKED}, {"type": "image_url", "image_url": {}}],
        },
        {"role": "assistant", "content": "You do.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "failed"},
    )
    assert evidence(conversation) == [("messages[0]", FACT), ("messages[3]", "failed")]
    assert conversation.sources[1].call == 'refund {"order": 7}'
    assert conversation.turns == (Turn(True, ASKED), Turn(False, "You do."))


@pytest.mark.parametrize(
    "template",
    [
        "Context: {fact}\n\nQuestion: {asked}",
        "Use the context below. context: {fact}\nQUESTION: {asked}\nAnswer:",
        "Question: {asked} \nContext: {fact} \nAnswer:",
        "Context information is below.\n-----\n{fact}\n-----\nUse it.\nQuery: {asked}\nAnswer: ",
        "<context>\n{fact}\n</context>\n{asked}",
        "{asked}\n<Documents>{fact}</Documents>",
        '<source id="1">{fact}</source> {asked}',
    ],
)
def test_pasted_context_is_evidence_and_the_question_is_not(template):
    message = {"role": "user", "content": template.format(fact=FACT, asked=ASKED)}
    conversation = read(message)
    assert evidence(conversation) == [("messages[0]", FACT)]
    assert conversation.question.endswith(ASKED)
    assert FACT not in conversation.question
    assert read(message, pasted_context=False).sources == ()


def test_a_faq_inside_the_context_stays_evidence():
    faq = "Question: Is it free?\nAnswer: No."
    assert evidence(read({"role": "user", "content": f"Context:\n{faq}\n\nQuestion: {ASKED}"})) == [
        ("messages[0]", faq)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "For context: your rep promised a voucher.",
        "Context: I was promised a voucher.",
        "<context> is unclosed",
    ],
)
def test_a_users_own_words_are_not_taken_for_a_template(text):
    assert read({"role": "user", "content": text}).sources == ()


def test_only_a_stream_without_messages_needs_sources():
    chat = decode_inbound('{"type":"start","stream":"s","seq":0,"messages":[{"role":"user","content":"hi"}]}')
    assert decode_inbound(encode(chat)) == chat
    assert Stream(chat, "", Limits()).fault is None
    assert Stream(Start(stream="s", seq=0, question="hi"), "", Limits()).fault == "no_sources"
    assert Stream(chat, "", Limits(source_chars=1)).fault == "sources_too_large"
