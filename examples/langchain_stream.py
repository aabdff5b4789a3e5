"""A LangChain chain's stream, wrapped by the client.

python examples/langchain_stream.py

The chat model here replays a fixed answer, so that no key is needed. Put any other in its place.
"""

from langchain_core.documents import Document
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate

from groundwire import Guard

PROMPT = ChatPromptTemplate([("system", "Answer from these notes:\n{context}"), ("human", "{question}")])


def guarded_answer(guard, model, documents, question):
    chain = PROMPT | model | StrOutputParser()
    deltas = chain.stream({"context": "\n".join(d.page_content for d in documents), "question": question})
    return guard.stream(deltas, sources=documents, question=question)


def main():
    notes = "The Ellwick footbridge opened in 1932. It is 210 metres long and crosses the River Senn."
    documents = [Document(notes, metadata={"source": "bridges.md"})]
    model = GenericFakeChatModel(messages=iter(["The footbridge crosses the River Senn. It opened in 1958."]))
    with Guard() as guard:
        for item in guarded_answer(guard, model, documents, "When did the footbridge open?"):
            print(item.text, end="", flush=True)
            for span in item.spans:
                print(
                    f"\n  ! {span.label}: {span.text!r}, evidence {[found.text for found in span.evidence]}"
                )
            if item.done:
                print(f"\n[{item.done.status}]")


if __name__ == "__main__":
    main()
