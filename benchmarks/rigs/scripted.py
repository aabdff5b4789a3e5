"""A detector whose verdicts a test chooses: it flags the words that it is given. It loads no torch."""

from groundwire.streaming.engine.embedded import EmbeddedTransport
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.engine.scheduler import Demand
from groundwire.streaming.events import Citation, Evidence, Span
from groundwire.streaming.findings import Closed, Judgement, Suspicion
from groundwire.streaming.segmenter import Word, split_sentences

WRONG_SCORE, RIGHT_SCORE = 0.9, 0.05


class ScriptedAnswer:
    admitted = True

    def __init__(self, stream, sources, wrong, threshold):
        self.stream, self.closed = stream, False
        self._wrong, self._threshold = wrong, threshold or 0.5
        self._parts = []
        self._evidence = [
            Evidence(source.id, first.start, first.end, first.text)
            for source in sources
            if source.text.strip() and (first := next(split_sentences(source.text)))
        ][:1]

    def add(self, parts):
        self._parts += parts

    def finish(self):
        self._parts.append(Closed())

    @property
    def demand(self):
        return Demand(0, len(self._parts) if self.admitted else 0)

    def close(self):
        self.closed = True

    def read(self, count):
        parts, self._parts = self._parts[:count], self._parts[count:]
        for part in parts:
            if isinstance(part, Closed):
                yield part
            elif not isinstance(part, Word):
                yield self._judge(part)
            elif self._score(part) >= self._threshold:
                yield Suspicion(part, self._score(part))

    def _score(self, word):
        return WRONG_SCORE if word.text in self._wrong else RIGHT_SCORE

    def _judge(self, sentence):
        words = sentence.words
        scores = [self._score(word) for word in words]
        spans = [
            Span(word.start, word.end, word.text, "contradicted", score, self._evidence)
            for word, score in zip(words, scores, strict=True)
            if score >= self._threshold
        ]
        citations = [Citation(words[0].start, words[-1].end, self._evidence)] if words and not spans else []
        return Judgement(sentence, max(scores, default=0.0), spans, citations, scores, self._threshold)


class ScriptedDetector:
    """`ScriptedDetector("1958")` flags each "1958", with the first sentence of the sources as evidence."""

    name = "scripted-1"
    cache_use = 0.0
    has_work = False
    step_tokens = 1024

    def __init__(self, *wrong):
        self._wrong = set(wrong)
        self.answers = []

    def open(self, stream, conversation, threshold):
        self.answers.append(ScriptedAnswer(stream, conversation.sources, self._wrong, threshold))
        return self.answers[-1]

    def prepare(self):
        pass

    def run(self, grants):
        return [(answer.stream, found) for answer, count in grants for found in answer.read(count)]

    def wait(self, seconds):
        pass


def scripted_transport(*wrong):
    """The real engine on its own thread, over a scripted detector. Close it."""
    return EmbeddedTransport(Engine(ScriptedDetector(*wrong)))
