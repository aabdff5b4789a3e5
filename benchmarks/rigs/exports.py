"""Writes the same rows in each format that `check` reads."""

import csv
import json

import openpyxl
import pyarrow
import pyarrow.parquet


def _lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def _array(path, rows):
    path.write_text(json.dumps(rows))


def _columns(path, rows):
    path.write_text(json.dumps({name: [row[name] for row in rows] for name in rows[0]}))


def _separated(path, rows):
    """Lists are as Python prints them, as they are from pandas."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter="\t" if path.suffix == ".tsv" else ",")
        writer.writeheader()
        writer.writerows(rows)


def _parquet(path, rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)


def _workbook(path, rows):
    book = openpyxl.Workbook()
    book.active.append(list(rows[0]))
    for row in rows:
        book.active.append([str(cell) if isinstance(cell, list) else cell for cell in row.values()])
    book.save(path)


WRITERS = {
    "lines.jsonl": _lines,
    "array.json": _array,
    "columns.json": _columns,
    "table.csv": _separated,
    "table.tsv": _separated,
    "table.parquet": _parquet,
    "book.xlsx": _workbook,
}


def export(folder, name, rows):
    WRITERS[name](folder / name, rows)
    return folder / name
