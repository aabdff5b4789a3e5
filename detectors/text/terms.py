"""The form in which words are compared."""

import threading
import unicodedata
from functools import lru_cache

import Stemmer

FUNCTION_WORDS = frozenset(
    (
        "a an the this that these those it its it's they them their there he she his her him we us our "
        "you your you'll you're you've i i'm me my is are was were be been being am has have had having "
        "do does did will would can could may might shall should of in on at to for from by with as into "
        "about and or but so if then than also which who whom whose what when where while how such here "
        "here's that's just very"
    ).split()
)
NEGATIONS = frozenset(
    (
        "no not never none nor neither without cannot can't won't don't doesn't didn't isn't aren't "
        "wasn't weren't hasn't haven't shouldn't mustn't lacks lack lacking unavailable unable"
    ).split()
)
_stemmer = Stemmer.Stemmer("english", 0)
_stemming = threading.Lock()  # a stemmer keeps state between calls


@lru_cache(maxsize=16384)
def fold(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().replace("’", "'")


@lru_cache(maxsize=16384)
def term(word: str) -> str:
    """The stem of a word, or a number without its currency sign and thousands separators."""
    folded = fold(word)
    if any(map(str.isdigit, folded)):
        return folded.replace(",", "").strip("$£€¥%")
    with _stemming:
        return str(_stemmer.stemWord(folded))


@lru_cache(maxsize=16384)
def is_content(word: str) -> bool:
    is_name = word in ("US", "WHO", "IT", "May")
    return is_name or (any(map(str.isalnum, word)) and fold(word) not in FUNCTION_WORDS)


def punctuated(text: str) -> str:
    """Ended as a sentence, which a list item or a field is not."""
    return text if not text or text[-1] in '.!?:"”' else f"{text}."
