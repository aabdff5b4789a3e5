import random
import sqlite3
import time
from contextlib import ExitStack, closing

import pytest

from groundwire.services.review.store import FORMAT, Label, ReviewStore
from groundwire.services.review.transcripts import Kept, Transcripts
from groundwire.services.settings import Settings, SettingsError
from groundwire.streaming.events import Delta, Done, Start
from groundwire.streaming.files.records import Record
from groundwire.streaming.limits import Limits

DAY = 86_400


def kept(name, answer="An answer.", status="flagged", age=0, tenant=None, own_id=None):
    record = Record(id=own_id or name, sources=["A source."], answer=answer)
    ending = {"status": status, "reason": None, "score": 0.9, "ended": time.time() - age}
    return Kept(stream=name, tenant=tenant, weight=1, record=record, spans=[], **ending)


def names(store, *arguments, **options):
    return [row["stream"] for row in store.page("", *arguments, **options)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "reviews.db"


@pytest.fixture
def open_store(path):
    with ExitStack() as stack:
        yield lambda **own: stack.enter_context(closing(ReviewStore(Settings(review_db=str(path), **own))))


def on_disk(path):
    """With its journal, if it has one."""
    return b"".join(file.read_bytes() for file in path.parent.iterdir())


def test_labels_outlive_a_restart_in_a_file_that_only_its_owner_reads(open_store, path):
    store = open_store()
    store.keep(kept("a"), kept("b"))
    store.label("", "a", Label(False))
    store.close()
    store = open_store()
    store.keep(kept("a", "Read a second time."))
    assert (names(store, "labelled"), names(store, "unlabelled")) == (["a"], ["b"])
    assert store.get("", "a")["record"]["answer"] == "An answer."
    assert path.stat().st_mode & 0o077 == 0


def test_deletion_takes_the_text_out_of_the_file_for_good(open_store, path):
    store = open_store()
    own = [kept(name, "zebra " * size, own_id="ticket-1") for name, size in (("a", 1), ("b", 20_000))]
    store.keep(own[0], kept("c", "giraffe"), own[1], kept("d"))
    store.label("", "b", Label(False))  # which writes the row again
    assert b"zebra" in on_disk(path)
    assert store.delete("", "ticket-1") == 2
    store.keep(*own)  # as when Kafka is read again
    assert not any(gone in on_disk(path) for gone in (b"zebra", b"ticket-1"))
    assert b"giraffe" in on_disk(path)
    assert (store.delete("", "d"), store.delete("", "d"), names(store)) == (1, 0, ["c"])


def test_old_streams_go_even_if_they_are_labelled(open_store, path):
    store = open_store(review_days=2)
    store.keep(
        kept("old", "zebra", age=3 * DAY), kept("labelled", "zebra", age=3 * DAY), kept("new", age=DAY)
    )
    store.label("", "labelled", Label(True))
    store.prune()
    assert names(store) == ["new"]
    assert b"zebra" not in on_disk(path)
    store.close()
    assert names(open_store(review_days=0.5)) == []


def test_the_file_stays_within_its_size_and_labelled_streams_go_last(open_store, path):
    store = open_store(review_megabytes=1)
    store.keep(kept("labelled", age=1000))
    store.label("", "labelled", Label(True))
    for number in range(30):
        store.keep(kept(str(number), "word " * 20_000, age=100 - number))
        assert path.stat().st_size <= 1 << 20
    store.keep(kept("would push out all the rest", "word " * 200_000))
    *newest, last = names(store)
    assert (newest, last) == ([str(number) for number in range(29, 29 - len(newest), -1)], "labelled")
    assert len(newest) >= 8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (f"PRAGMA user_version = {FORMAT + 1}", f"has format {FORMAT + 1}, and this .* format {FORMAT}"),
        ("PRAGMA application_id = 0", "another program's database"),
    ],
)
def test_a_database_of_another_kind_is_refused_and_left_as_it_is(open_store, path, change, message):
    with closing(open_store()) as store:
        store.keep(kept("a", age=10 * DAY))
    with closing(sqlite3.connect(path)) as database:
        database.execute(change)
    before = path.read_bytes()
    with pytest.raises(SettingsError, match=message):
        open_store(review_days=1)
    assert path.read_bytes() == before


def test_a_path_that_cannot_hold_a_database_is_refused(open_store, path):
    path.write_text("notes, and no database\n" * 100)
    with pytest.raises(SettingsError, match="not a database"):
        open_store()
    with pytest.raises(SettingsError, match="No such file"):
        ReviewStore(Settings(review_db=str(path.parent / "missing" / "reviews.db")))


def test_pages_cover_every_stream_once_and_ids_are_found_as_plain_text(open_store):
    store = open_store()
    store.keep(*(kept(f"s{number}", own_id=f"Ticket-{number}") for number in range(230)), kept("100%"))
    seen, before = [], None
    while page := store.page("", "all", before):
        seen, before = [*seen, *(row["stream"] for row in page)], page[-1]["number"]
    assert seen == ["100%", *(f"s{number}" for number in reversed(range(230)))]
    assert (names(store, find="ticket-229"), names(store, find="%")) == (["s229"], ["100%"])


def test_the_figures_and_the_weights_undo_the_sampling(open_store):
    """Of 20,000 answers 400 are flagged, and 320 of those are wrong. As many wrong ones pass as grounded."""
    store, ended, is_wrong = open_store(), [], {}
    transcripts = Transcripts(ended.append, 0.25, Limits())
    for number in range(20_000):
        name, status = str(number), "flagged" if number < 400 else "grounded"
        is_wrong[name] = 80 <= number < 720
        for event in (Start(stream=name, seq=0), Delta(name, 1, "Yes."), Done(name, 0, status, 0.5, 4, None)):
            transcripts.saw(event, time.time())
    store.keep(*ended)
    assert len(ended) == pytest.approx(400 + 19_600 / 4, rel=0.03)

    rng = random.Random(0)
    labelled = [own for own in ended if rng.random() < (0.9 if own.status == "flagged" else 0.4)]
    with store._transaction() as database:  # in one commit, for speed
        rows = [(not is_wrong[own.stream], own.stream) for own in labelled]
        database.executemany("UPDATE streams SET faithful = ? WHERE stream = ?", rows)
    summary = store.summary("")
    assert (summary.kept, summary.labelled) == (len(ended), len(labelled))
    assert summary.precision == pytest.approx(0.8, abs=0.03)
    assert summary.miss_rate == pytest.approx(0.5, abs=0.1)  # a plain count of the labels gives 0.1

    exported, (page, after) = [], store.labelled("", 0)
    while page:
        exported += page
        page, after = store.labelled("", after)
    assert [record["id"] for record in exported] == [own.stream for own in labelled]
    assert sum(record["weight"] for record in exported) == pytest.approx(20_000, rel=0.03)
    assert sum(record["weight"] for record in exported if int(record["id"]) < 400) == pytest.approx(400, 1e-3)


def test_no_figure_is_given_without_the_labels_that_it_needs(open_store):
    store = open_store()
    store.keep(kept("a", status="blocked"), kept("b", status="grounded"), kept("c", status="unverified"))
    figures = []
    for name in "cab":
        store.label("", name, Label(False))
        figures.append(((summary := store.summary("")).precision, summary.miss_rate))
    assert figures == [(None, None), (1, None), (1, 0.5)]
