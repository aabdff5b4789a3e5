"""A small RAG chat: keyword retrieval, a local model that generates, and Groundwire on its stream.

python examples/rag_chat.py ["When is the museum open?"]
"""

import re
import sys
from threading import Event, Thread

import click
from transformers import AutoModelForCausalLM, AutoTokenizer, TextIteratorStreamer

from groundwire import Guard

DOCUMENTS = {
    "hours": "The Oxmere Clock Museum is open from 10:00 to 17:00, Tuesday to Sunday.",
    "tickets": "A ticket costs £9 for adults and £4 for children. Members of the museum enter free.",
    "tours": "Guided tours of the workshop start at 11:00 and 14:30, and last 45 minutes.",
    "access": "A lift serves all three floors. Guide dogs are welcome, but other dogs are not allowed.",
}


def keywords(text):
    return {word[:5] for word in re.findall(r"\w{4,}", text.lower())}


def retrieve(question, count=2):
    ranked = sorted(DOCUMENTS, key=lambda name: -len(keywords(question) & keywords(DOCUMENTS[name])))
    return [{"id": name, "text": DOCUMENTS[name]} for name in ranked[:count]]


def generate(model, tokenizer, question, sources, tokens):
    """When the guard blocks it closes this generator, which stops the model."""
    context = "\n".join(source["text"] for source in sources)
    messages = [{"role": "user", "content": f"{context}\n\nAnswer briefly from the text above: {question}"}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    streamer = TextIteratorStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True, timeout=120)
    stop = Event()
    options = {
        "max_new_tokens": tokens,
        "streamer": streamer,
        "stopping_criteria": [lambda *_: stop.is_set()],
    }
    Thread(target=model.generate, kwargs={**prompt, **options}).start()
    try:
        yield from streamer
    finally:
        stop.set()


def questions():
    print("Ask about the Oxmere Clock Museum. Ctrl-D ends the chat.\n> ", end="", flush=True)
    for line in sys.stdin:
        yield line.strip()
        print("> ", end="", flush=True)


@click.command()
@click.argument("question", required=False)
@click.option("--model", "name", default="HuggingFaceTB/SmolLM2-135M-Instruct")
@click.option("--tokens", default=80)
@click.option("--policy", type=click.Choice(["flag", "block"]), default="flag")
def chat(question, name, tokens, policy):
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    with Guard() as guard:
        for asked in [question] if question else questions():
            sources = retrieve(asked)
            deltas = generate(model, tokenizer, asked, sources, tokens)
            for item in guard.stream(deltas, sources=sources, question=asked, policy=policy):
                print(item.text, end="", flush=True)
                for span in item.spans:
                    print(f"\n  ! {span.label}: {span.text!r}")
                    for found in span.evidence:
                        print(f"    {found.source} says: {found.text!r}")
                if item.done:
                    print(f"\n[{item.done.status}]")


if __name__ == "__main__":
    chat()
