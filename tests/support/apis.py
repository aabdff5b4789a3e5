"""For each of the three APIs: an upstream's replies, and a call through the real SDK."""

import json
from itertools import count

import anthropic
import httpx2
import openai

from tests.support.http import DONE, PATIENCE, SOURCE, answer_chunks, chunk

ASKED = "Refund $20 on order A-1001."
GOOD, BAD = {"order_id": "A-1001", "amount": 20, "note": "as agreed"}, {"order_id": "A-7777", "amount": 2000}


def named(events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]


class Chat:
    path, stop = "/chat/completions", "content_filter"

    def whole(self, text, call):
        calls = [
            {"id": "c", "type": "function", "function": {"name": "refund", "arguments": json.dumps(call)}}
        ]
        message = {"role": "assistant", "content": text, "tool_calls": calls if call else None}
        return {"id": "r", "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}

    def events(self, deltas, call):
        *opening, last = answer_chunks(*deltas)
        start = {"index": 0, "id": "c", "type": "function", "function": {"name": "refund", "arguments": ""}}
        pieces = [
            start,
            *({"index": 0, "function": {"arguments": own}} for own in json.dumps(call).partition(",")),
        ]
        return [*opening, *(chunk({"tool_calls": [piece]}) for piece in pieces if call), last, DONE]

    def body(self):
        return {
            "model": "m",
            "messages": [{"role": "system", "content": SOURCE}, {"role": "user", "content": ASKED}],
        }

    def ask(self, url, stream, options):
        with openai.OpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0) as sdk:
            if stream:
                with sdk.chat.completions.stream(**self.body(), extra_body=options) as helper:
                    result = [e.chunk for e in helper if e.type == "chunk"][-1].choices[0].groundwire
                    (choice,) = helper.current_completion_snapshot.choices
            else:
                (choice,) = sdk.chat.completions.create(**self.body(), extra_body=options).choices
                result = choice.groundwire
        calls = [json.loads(call.function.arguments) for call in choice.message.tool_calls or ()]
        return choice.message.content or "", calls, choice.finish_reason, result


class Responses:
    path, stop = "/responses", "content_filter"

    def whole(self, text, call):
        part = {"type": "output_text", "text": text, "annotations": []}
        output = [
            {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]}
        ]
        output += [
            {"type": "function_call", "call_id": "c", "name": "refund", "arguments": json.dumps(call)}
        ] * bool(call)
        return {"id": "r", "object": "response", "status": "completed", "output": output, "output_text": text}

    def events(self, deltas, call):
        final, place = (
            self.whole("".join(deltas), call),
            {"item_id": "m", "output_index": 0, "content_index": 0},
        )
        message, *calls = final["output"]
        events = [
            ("created", {"response": final | {"output": [], "output_text": "", "status": "in_progress"}}),
            ("output_item.added", {"output_index": 0, "item": message | {"content": []}}),
            ("content_part.added", place | {"part": message["content"][0] | {"text": ""}}),
            *(
                ("output_text.delta", place | {"delta": delta, "logprobs": [{"token": delta}]})
                for delta in deltas
            ),
            ("output_text.done", place | {"text": "".join(deltas), "logprobs": []}),
            ("content_part.done", place | {"part": message["content"][0]}),
            ("output_item.done", {"output_index": 0, "item": message}),
        ]
        for item in calls:
            events.append(("output_item.added", {"output_index": 1, "item": item | {"arguments": ""}}))
            events.append(
                (
                    "function_call_arguments.delta",
                    {"output_index": 1, "item_id": "c", "delta": item["arguments"]},
                )
            )
            events.append(("output_item.done", {"output_index": 1, "item": item}))
        events.append(("completed", {"response": final}))
        return named(
            {"type": f"response.{kind}", "sequence_number": n, **own}
            for n, (kind, own) in zip(count(), events, strict=False)
        )

    def body(self):
        return {"model": "m", "instructions": SOURCE, "input": ASKED}

    def ask(self, url, stream, options):
        with openai.OpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0) as sdk:
            if stream:
                with sdk.responses.stream(**self.body(), extra_body=options) as helper:
                    events = list(helper)
                assert [event.sequence_number for event in events] == list(range(len(events)))
                response = events[-1].response
                assert response.output_text == "".join(
                    e.delta for e in events if e.type.endswith("text.delta")
                )
            else:
                response = sdk.responses.create(**self.body(), extra_body=options)
        calls = [json.loads(item.arguments) for item in response.output if item.type == "function_call"]
        stop = response.incomplete_details and response.incomplete_details.reason
        return response.output_text, calls, stop, response.groundwire


class Messages:
    path, stop = "/messages", "refusal"

    def whole(self, text, call):
        content = [
            {"type": "text", "text": text},
            *[{"type": "tool_use", "id": "c", "name": "refund", "input": call}] * bool(call),
        ]
        usage = {"input_tokens": 1, "output_tokens": 2}
        return {
            "id": "r",
            "type": "message",
            "role": "assistant",
            "content": content,
            "stop_reason": "end_turn",
            "usage": usage,
        }

    def events(self, deltas, call):
        final = self.whole("", call)
        events = [{"type": "message_start", "message": final | {"content": [], "stop_reason": None}}]
        # A block for each delta, as with citations.
        blocks = [(final["content"][0], {"type": "text_delta", "text": delta}) for delta in deltas]
        blocks += [
            (own | {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(call)})
            for own in final["content"][1:]
        ]
        for index, (block, delta) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
            events.append({"type": "content_block_stop", "index": index})
        ending = {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": 2},
        }
        return named([*events, ending, {"type": "message_stop"}])

    def body(self):
        return {
            "model": "m",
            "max_tokens": 9,
            "system": SOURCE,
            "messages": [{"role": "user", "content": ASKED}],
        }

    def ask(self, url, stream, options):
        with anthropic.Anthropic(base_url=url, api_key="k", max_retries=0) as sdk:
            if stream:
                with sdk.messages.stream(**self.body(), extra_body=options) as helper:
                    result = next(event for event in helper if event.type == "message_delta").groundwire
                    message = helper.get_final_message()
            else:
                message = sdk.messages.create(**self.body(), extra_body=options)
                result = message.groundwire
        text = "".join(block.text for block in message.content if block.type == "text")
        return (
            text,
            [block.input for block in message.content if block.type == "tool_use"],
            message.stop_reason,
            result,
        )


def post(url, api, **body):
    return httpx2.post(f"{url}/v1{api.path}", json=api.body() | body, timeout=PATIENCE, trust_env=False)
