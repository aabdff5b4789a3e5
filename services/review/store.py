"""The kept streams and their labels, in SQLite. With a tenant's name, a method sees only that tenant's."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, convert

from groundwire.services.review.figures import Stratum, Summary, summarize_strata
from groundwire.services.review.transcripts import Kept
from groundwire.services.settings import Settings, SettingsError
from groundwire.streaming.events import encode
from groundwire.streaming.files.records import Record
from groundwire.streaming.offsets import whole_characters

FORMAT = 1
_APPLICATION = int.from_bytes(b"GWrv")
_PREVIEW_CHARS, _PAGE = 160, 100
_TOMBSTONE_SECONDS = 7 * 86_400
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE streams (
    number INTEGER PRIMARY KEY AUTOINCREMENT, stream TEXT UNIQUE, id TEXT, tenant TEXT, ended REAL,
    status TEXT, stratum TEXT, reason TEXT, score REAL, weight REAL, faithful INTEGER, preview TEXT,
    fixed TEXT, spans BLOB, record BLOB
);
CREATE INDEX by_id ON streams (id);
CREATE INDEX by_age ON streams (faithful IS NOT NULL, ended);
CREATE INDEX by_stratum ON streams (tenant, stratum, faithful, weight);
CREATE TABLE deleted (stream TEXT PRIMARY KEY, at REAL);
CREATE TABLE progress (only INTEGER PRIMARY KEY, read_until REAL);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_OWN = "(:tenant = '' OR tenant = :tenant)"
_ROW = "number, stream, id, tenant, ended, status, reason, score, faithful, preview"
_SHOWN = {"unlabelled": "faithful IS NULL", "labelled": "faithful IS NOT NULL", "all": "1"}
Shown = Literal["unlabelled", "labelled", "all"]
Json = dict[str, Any]


class WrongRange(Struct, frozen=True):
    start: Annotated[int, Meta(ge=0)]
    end: Annotated[int, Meta(ge=1)]
    type: Literal["contradicted", "unsupported"] = "unsupported"


class Label(Struct, frozen=True, forbid_unknown_fields=True):
    """`faithful: null` takes a label back. `spans` are the wrong ranges of the answer, in code points."""

    faithful: bool | None
    spans: list[WrongRange] = []


class ReviewStore:
    """Safe to call from any thread."""

    def __init__(self, settings: Settings) -> None:
        path, self._lock = str(settings.review_db), RLock()
        self._seconds, self._most_bytes = settings.review_days * 86_400, settings.review_megabytes << 20
        try:
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))  # it holds users' text
            self._database = sqlite3.connect(path, timeout=30, check_same_thread=False)
            self._database.row_factory = sqlite3.Row
            self._database.execute("PRAGMA secure_delete = ON")
            if not self._pragma("page_count"):
                self._database.executescript(_SCHEMA)
            application, version = self._pragma("application_id"), self._pragma("user_version")
        except (OSError, sqlite3.Error) as error:
            raise SettingsError(
                f"review_db {path} cannot be used: {getattr(error, 'strerror', error)}"
            ) from None
        if application != _APPLICATION:
            raise SettingsError(f"review_db {path} is another program's database")
        if version != FORMAT:
            raise SettingsError(
                f"review_db {path} has format {version}, and this Groundwire reads format {FORMAT}"
            )
        self.prune()

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def keep(self, *streams: Kept) -> None:
        """A stream that is here, or was deleted, is passed over."""
        with self._transaction() as database:
            for kept in streams:
                record, stream = encode(kept.record), whole_characters(kept.stream)
                is_deleted = database.execute("SELECT 1 FROM deleted WHERE stream = ?", [stream]).fetchone()
                if is_deleted or len(record) > self._most_bytes // 2:
                    continue
                row = {
                    "stream": stream,
                    "id": whole_characters(str(kept.record.id)),
                    "tenant": whole_characters(kept.tenant or ""),
                    "stratum": "flagged" if kept.status == "blocked" else kept.status,
                    "preview": kept.record.answer[:_PREVIEW_CHARS],
                    "spans": encode(kept.spans),
                    "record": record,
                } | {name: getattr(kept, name) for name in ("ended", "status", "reason", "score", "weight")}
                database.execute(
                    f"INSERT OR IGNORE INTO streams ({', '.join(row)}) VALUES (:{', :'.join(row)})", row
                )
                self._fit()

    def prune(self) -> None:
        with self._transaction() as database:
            for labelled in (0, 1):  # apart, so that the index serves
                database.execute(
                    "DELETE FROM streams WHERE (faithful IS NOT NULL) = ? AND ended < ?",
                    [labelled, time.time() - self._seconds],
                )
            database.execute("DELETE FROM deleted WHERE at < ?", [time.time() - _TOMBSTONE_SECONDS])
            self._fit()

    def page(
        self, tenant: str, shown: Shown = "all", before: int | None = None, find: str = ""
    ) -> list[Json]:
        """The newest first. `before` is the `number` of the last row of the page before.

        `find` is a part of either id.
        """
        where = f"{_OWN} AND {_SHOWN[shown]} AND (:before IS NULL OR number < :before)"
        where += " AND (instr(lower(id), lower(:find)) OR instr(lower(stream), lower(:find)))" * bool(find)
        rows = self._select(
            f"SELECT {_ROW} FROM streams WHERE {where} ORDER BY number DESC LIMIT {_PAGE}",
            tenant=tenant,
            before=before,
            find=find,
        )
        return [_row(row) for row in rows]

    def get(self, tenant: str, stream: str) -> Json | None:
        query = f"SELECT {_ROW}, record, spans, fixed FROM streams WHERE {_OWN} AND stream = :stream"
        for row in self._select(query, tenant=tenant, stream=stream):
            found = _row(row) | {
                name: json.loads(row[name] or "null") for name in ("record", "spans", "fixed")
            }
            conversation = convert(found["record"], Record).conversation
            found["evidence"] = [{"id": source.id, "text": source.text} for source in conversation.sources]
            return found | {"turns": [turn._asdict() for turn in conversation.turns]}
        return None

    def label(self, tenant: str, stream: str, label: Label) -> bool:
        with self._transaction() as database:
            fixed = encode(label.spans).decode() if label.spans else None
            values = {"tenant": tenant, "stream": stream, "faithful": label.faithful, "fixed": fixed}
            query = (
                f"UPDATE streams SET faithful = :faithful, fixed = :fixed WHERE {_OWN} AND stream = :stream"
            )
            return bool(database.execute(query, values).rowcount)

    def delete(self, tenant: str, name: str) -> int:
        """By the stream's id or the caller's own."""
        where, values = (
            f"{_OWN} AND (stream = :name OR id = :name)",
            {"tenant": tenant, "name": name, "now": time.time()},
        )
        with self._transaction() as database:
            database.execute(
                f"INSERT OR REPLACE INTO deleted SELECT stream, :now FROM streams WHERE {where}", values
            )
            return database.execute(f"DELETE FROM streams WHERE {where}", values).rowcount

    def summary(self, tenant: str) -> Summary:
        return summarize_strata(self._strata(tenant))

    def labelled(self, tenant: str, after: int) -> tuple[list[Json], int]:
        """A page of records as `calibrate` and `train` take them, and where the next begins."""
        where = f"{_OWN} AND faithful IS NOT NULL AND number > :after"
        columns = "number, stratum, weight, faithful, fixed, record"
        query = f"SELECT {columns} FROM streams WHERE {where} ORDER BY number LIMIT {_PAGE}"
        with self._lock:
            rows, strata = self._select(query, tenant=tenant, after=after), self._strata(tenant)
        records = [
            {"sources": []}
            | json.loads(row["record"])
            | {
                "faithful": bool(row["faithful"]),
                "weight": round(row["weight"] * strata[row["stratum"]].scale, 4),
            }
            | ({"spans": json.loads(row["fixed"])} if row["fixed"] else {})
            for row in rows
        ]
        return records, rows[-1]["number"] if rows else after

    @property
    def read_until(self) -> float | None:
        """In Kafka's topics: every stream that began before this time has been seen."""
        return next((float(row[0]) for row in self._select("SELECT read_until FROM progress")), None)

    @read_until.setter
    def read_until(self, time: float) -> None:
        with self._transaction() as database:
            database.execute("INSERT OR REPLACE INTO progress VALUES (0, ?)", [time])

    def _strata(self, tenant: str) -> dict[str, Stratum]:
        sums = (
            "count(*), count(faithful), total(weight), total(weight * (faithful IS NOT NULL)), "
            "total(weight * (faithful = 0))"
        )
        rows = self._select(
            f"SELECT stratum, {sums} FROM streams WHERE {_OWN} GROUP BY stratum", tenant=tenant
        )
        return {row[0]: Stratum(*row[1:]) for row in rows}

    def _fit(self) -> None:
        oldest = "SELECT number FROM streams ORDER BY faithful IS NOT NULL, ended LIMIT 1"
        while (self._pragma("page_count") - self._pragma("freelist_count")) * self._pragma(
            "page_size"
        ) > self._most_bytes:
            if not self._database.execute(f"DELETE FROM streams WHERE number = ({oldest})").rowcount:
                return

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._database:
            yield self._database

    def _select(self, query: str, **values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    def _pragma(self, name: str) -> int:
        return int(self._database.execute(f"PRAGMA {name}").fetchone()[0])


def _row(row: sqlite3.Row) -> Json:
    return dict(row) | {"faithful": None if row["faithful"] is None else bool(row["faithful"])}
