"""Draws records from the schemas beside this file and describes them, sometimes wrongly.

A wrong claim is a right claim about another value: both go through the same templates, so only the record
tells them apart. wording.toml explains the schema format.
"""

import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from importlib.resources import files
from random import Random
from typing import Any

Table = dict[str, Any]

SCHEMA_FILES = ("places", "goods", "travel", "paperwork")
KINDS = ("number", "date", "time", "choice", "text", "items", "week", "feature", "yes", "topics")
FLAGS = ("feature", "yes")
MAX_CHARACTERS = 650
MIN_FIELDS = 8
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
# Spans travel inside the text as control characters until the answer is complete.
CONTRADICTED, UNSUPPORTED, END = "\x01", "\x02", "\x03"
SPAN_TYPES = {CONTRADICTED: "contradicted", UNSUPPORTED: "unsupported"}


@dataclass(frozen=True)
class Field:
    path: str
    kind: str
    spec: Table


@cache
def load(name: str) -> Table:
    return tomllib.loads((files(__package__) / f"{name}.toml").read_text(encoding="utf-8"))


def schemas() -> Table:
    return {name: schema for file in SCHEMA_FILES for name, schema in load(file).items()}


def fields_of(schema: Table) -> list[Field]:
    shared = load("wording")["fields"]
    specs = {path: shared[spec] if isinstance(spec, str) else spec for path, spec in schema["fields"].items()}
    return [Field(path, next(k for k in KINDS if k in spec), spec) for path, spec in specs.items()]


def mark(text: str, label: str) -> str:
    return f"{label}{text}{END}" if label else text


def mark_predicate(text: str, label: str) -> str:
    """Leaves a leading auxiliary outside the span unless it carries the negation."""
    lead = re.match(r"(?:(?:is|has been|has|was) (?!not ))?", text)
    cut = lead.end() if lead else 0
    return text[:cut] + mark(text[cut:], label)


def unmark(marked: str) -> tuple[str, list[dict[str, object]]]:
    spans: list[dict[str, object]] = []
    for n, found in enumerate(re.finditer(f"([{CONTRADICTED}{UNSUPPORTED}])(.*?){END}", marked)):
        start = found.start() - 2 * n
        spans.append({"start": start, "end": start + len(found[2]), "type": SPAN_TYPES[found[1]]})
    return re.sub("[\x01-\x03]", "", marked), spans


def join(parts: Sequence[str], word: str = "and") -> str:
    if len(parts) == 1:
        return parts[0]
    comma = "," if any(" and " in part or ", " in part for part in parts) else ""
    return f"{', '.join(parts[:-1])}{comma} {word} {parts[-1]}"


def finish(sentence: str) -> str:
    """Resolves "a~" to a or an by what follows it, and capitalises."""
    sentence = re.sub(r"a~(?= [\x01\x02]?(?:[aeiAEIO]|o(?!ne)|un(?!i)|8|1[18](?!\d)|HR))", "an", sentence)
    return re.sub(r"^[\x01\x02]?.", lambda first: first[0].upper(), sentence.replace("a~", "a"))


class Record:
    """The facts of one source. A value of None is null in the JSON, or left out of it."""

    def __init__(self, schema: Table, rng: Random) -> None:
        self.schema, self.rng = schema, rng
        self.first_day = date(2021, 1, 1) + timedelta(rng.randrange(2500))
        self.currency, self.symbol = rng.choice([("USD", "$"), ("EUR", "€"), ("GBP", "£")])
        self.fields = fields_of(schema)
        self.values: Table = {}
        for field in self.fields:
            value = self.draw(field)
            while field.kind == "text" and value in self.values.values():  # no trips from Ghent to Ghent
                value = self.draw(field)
            self.values[field.path] = value
        for field in self.fields[1:]:
            if rng.random() < (0.22 if field.kind in FLAGS else 0.1):
                self.values[field.path] = None
        written = [f for f in self.fields if self.values[f.path] is not None or rng.random() < 0.6]
        if len(written) < MIN_FIELDS:
            written = list(self.fields)
        while len(source := self.write(written)) > MAX_CHARACTERS and len(written) > MIN_FIELDS:
            self.values[written.pop(rng.randrange(1, len(written))).path] = None
        self.source = source

    def pick(self, options: str) -> str:
        return self.rng.choice(options.split("|"))

    def draw(self, field: Field) -> Any:
        rng, domain = self.rng, field.spec[field.kind]
        match field.kind:
            case "number":
                low, high, step = domain
                return round(low + step * rng.randint(0, round((high - low) / step)), 2)
            case "date":
                return self.first_day + timedelta(rng.randint(*domain))
            case "time":
                return rng.randrange(domain[0] * 60, domain[1] * 60 + 1, rng.choice([15, 30, 60]))
            case "choice":
                return self.pick(domain)
            case "text":
                text = re.sub(
                    r"<(\w+)>", lambda m: self.pick(load("wording")["pools"][m[1]]), self.pick(domain)
                )
                return re.sub("#", lambda _: str(rng.randint(1, 9)), text)
            case "items":
                return rng.sample(domain.split("|"), rng.randint(2, 3))
            case "week":  # runs of (first day, last day, opens, closes); neighbours never share their hours
                starts = rng.choice([[0], [0, 5], [0, 5], [0, 6], [0, 4], [0, 5, 6], [0, 4, 6], [0, 1, 5]])
                opens = [rng.randrange(360, 661, 30)] * 2 + [rng.randrange(360, 661, 30)]
                closes = rng.sample(range(900, 1351, 30), 3)
                ends = [day - 1 for day in [*starts[1:], 7]]
                runs = list(zip(starts, ends, rng.sample(opens, 3), closes, strict=False))
                return [run for run in runs if run[1] - run[0] > 1 or rng.random() < 0.7]
            case "topics":
                return {
                    t: rng.choice(["good", "bad"]) for t in rng.sample(domain.split("|"), rng.randint(1, 2))
                }
        return rng.random() < 0.55

    def other(self, field: Field, mentioned: Container[str] = ()) -> Any:
        """A value the field does not have: often a like field's, otherwise a fresh draw.

        A mentioned field lends nothing, since the repetition would show the error without the record.
        """
        value, unit = self.values[field.path], field.spec.get("unit")
        alike = [
            self.values[f.path]
            for f in self.fields
            if f.path not in mentioned
            and (f.kind, f.spec.get("unit")) == (field.kind, unit)
            and (f.kind in ("date", "time") or unit or f.spec[f.kind] == field.spec[field.kind])
            and self.values[f.path] not in (None, value)
        ]
        if alike and self.rng.random() < 0.4:
            return self.rng.choice(alike)
        while (drawn := self.draw(field)) == value:
            pass
        return drawn

    def write(self, fields: Sequence[Field]) -> str:
        rng, wording = self.rng, load("wording")
        yes, no = rng.choice(wording["yes_no"])
        null = rng.choice([None, None, None, None, "unknown", "not stated"])
        case, unit_in_key, short_days = rng.randrange(3), rng.random() < 0.5, rng.choice([3, None])

        def styled(key: str) -> str:
            pascal = "".join(word.capitalize() for word in key.split("_"))
            return (key, pascal[0].lower() + pascal[1:], pascal)[case]

        def clock(minutes: int) -> str:
            return f"{minutes // 60:02}:{minutes % 60:02}"

        tree: Table = {}
        for field in fields:
            *parents, key = field.path.split(".")
            value, unit = self.values[field.path], field.spec.get("unit", "").replace("money", self.currency)
            if value is None:
                value = null
            elif field.kind in FLAGS:
                value = yes if value else "none" if no == "no" and field.kind == "feature" and case else no
            elif unit and unit_in_key:
                key = f"{key}_{unit.lower()}"
            elif unit:
                value = f"{value} {unit}"
            elif field.kind == "date":
                value = value.isoformat()
            elif field.kind == "time":
                value = clock(value)
            elif field.kind == "choice":
                value = value.split("=")[0]
            elif field.kind == "items":
                value = [re.sub("^an? ", "", item) for item in value]
            elif field.kind == "week":
                hours = {d: f"{clock(a)}-{clock(b)}" for i, j, a, b in value for d in range(i, j + 1)}
                value = {
                    styled(day[:short_days].lower()): hours.get(d, "closed") for d, day in enumerate(DAYS)
                }
            elif field.kind == "topics":
                value = [self.pick(wording["topics"][topic][mood][0]) for topic, mood in value.items()]
            node = tree
            for parent in parents:
                node = node.setdefault(styled(parent), {})
            node[styled(key)] = value
        # Answers call the subject by its noun, so the source has to say what it is.
        noun = self.schema["noun"]
        tree = rng.choice([{styled(noun.replace(" ", "_")): tree}, {styled("type"): noun, **tree}])
        return json.dumps(tree, ensure_ascii=False, separators=rng.choice([(",", ":"), (", ", ": ")]))


class Description:
    """One answer: claims are collected by their grammatical form, then joined into sentences."""

    def __init__(self, record: Record) -> None:
        self.record, self.rng, self.pick = record, record.rng, record.pick
        self.phrases: Table = load("wording")["phrases"] | record.schema
        self.time_style, self.date_style = self.rng.randrange(4), self.rng.randrange(5)
        self.claims: defaultdict[str, list[str]] = defaultdict(list)
        self.mentioned: set[str] = set()

    def phrase(self, name: str, *slots: str) -> str:
        return self.pick(self.phrases[name]).format(*slots, noun=self.phrases["noun"])

    def clock(self, minutes: int) -> str:
        hour, minute = divmod(minutes, 60)
        if self.time_style == 0:
            return f"{hour:02}:{minute:02}"
        digits = f"{hour % 12 or 12}" + (f":{minute:02}" if minute or self.time_style == 1 else "")
        return digits + (("am", "pm") if self.time_style == 3 else (" AM", " PM"))[hour >= 12]

    def spell(self, field: Field, value: Any) -> str:
        if field.kind == "date":
            day, month, year = value.day, f"{value:%B}", value.year
            nth = "th" if 10 < day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")
            styles = (
                f"{month} {day}",
                f"{month} {day}{nth}",
                f"{month} {day}, {year}",
                f"{day} {month} {year}",
            )
            return (*styles, str(value))[self.date_style]
        if field.kind == "time":
            return self.clock(value)
        if field.kind == "choice":
            return self.rng.choice(str(value).split("=")[-1].split("/"))
        if field.spec.get("unit") == "money":
            return self.record.symbol + (f"{value:,.2f}" if value % 1 else f"{value:,.0f}")
        if field.kind == "number" and "unit" in field.spec:
            return f"{value:,g}"
        if isinstance(value, int) and value <= 10 and self.rng.random() < 0.6:
            return NUMBER_WORDS[value]
        return f"{value:g}" if field.kind == "number" else str(value)

    def hours(self, runs: list[tuple[int, int, int, int]], wrong: bool) -> str:
        rng = self.rng
        parts: dict[int, str] = {}
        stretched = range(0)
        closed = [day for day in range(7) if not any(run[0] <= day <= run[1] for run in runs)]
        runs = sorted(rng.sample(runs, min(len(runs), rng.choice([1, 2, 3, 3]))))
        target = rng.randrange(len(runs)) if wrong else None
        for n, (first, last, *times) in enumerate(runs):
            # A narrower range would still be true, so a wrong one takes in a day with other hours.
            wider = [(first, day) for day in range(last + 1, 7)][:2] + [(first - 1, last)] * (first > 0)
            error = rng.choice([0, 1] + [2, 2] * bool(wider)) if n == target else None
            if error == 2:
                first, last = rng.choice(wider)
                stretched = range(first, last + 1)
            elif error is not None:
                times[error] += rng.choice([-120, -60, -30, 30, 60])
            form = ("one_day", "two_days", "days")[min(last - first, 2)]
            if f"days_{first}_{last}" in self.phrases and rng.random() < 0.6:
                form = f"days_{first}_{last}"
            slots = [*map(self.clock, times), self.phrase(form, DAYS[first], DAYS[last])]
            marked = [mark(slot, CONTRADICTED * (i == error)) for i, slot in enumerate(slots)]
            parts[n] = self.phrase("hours", *marked)
        # A day named twice would show the error without the record.
        closed = [day for day in closed if day not in stretched]
        kept = [text for n, text in parts.items() if n == target or not set(runs[n][:2]) & set(stretched)]
        shut = self.phrase("closed", join([f"{DAYS[day]}s" for day in closed])) if closed else ""
        return join(kept) + shut * (rng.random() < 0.6)

    def claim(self, field: Field, wrong: bool) -> None:
        rng, record, spec = self.rng, self.record, field.spec
        value = record.values[field.path]
        missing = value is None
        label = (UNSUPPORTED if missing else CONTRADICTED) * wrong
        if (missing and not wrong) or (wrong and not missing and rng.random() < 0.05):
            if field.kind in FLAGS:
                verb = "has " * (field.kind == "feature")
                about = f"whether the {self.phrases['noun']} {verb}{self.pick(spec[field.kind])}"
            else:
                about = spec.get("about", "the " + field.path.split(".")[-1].replace("_", " "))
            self.claims["silent"].append(mark(self.phrase("silent", about), label))
        elif field.kind in FLAGS:
            said = rng.random() < 0.6 if missing else value != wrong
            if field.kind == "feature":
                self.claims["has" if said else "lacks"].append(mark(self.pick(spec["feature"]), label))
            else:
                self.claims["does"].append(mark_predicate(self.pick(spec["yes" if said else "no"]), label))
        elif field.kind == "topics":
            opinions = dict(value or {})
            target = self.pick(spec["topics"]) if wrong else None
            if target:
                label = CONTRADICTED if target in opinions else UNSUPPORTED
                if label == UNSUPPORTED and opinions and (len(opinions) == 2 or rng.random() < 0.5):
                    opinions.popitem()  # or the number of opinions would give the label away
                opinions[target] = "bad" if opinions.get(target, self.pick("good|bad")) == "good" else "good"
            for topic, mood in rng.sample(list(opinions.items()), len(opinions)):
                opinion = self.pick(load("wording")["topics"][topic][mood][1])
                self.claims["opinions"].append(mark(opinion, label * (topic == target)))
        elif field.kind == "week":
            text = self.hours(value or record.draw(field), wrong and not missing)
            self.claims["week"].append(self.pick(spec["say"]).format(mark(text, label * missing)))
        else:
            if field.kind == "items":
                items = list(value or record.draw(field))
                if wrong and not missing:
                    extra = rng.choice([item for item in spec["items"].split("|") if item not in items])
                    items = [*items[: rng.randint(1, 2)], mark(extra, UNSUPPORTED)]
                text = join(rng.sample(items, len(items)))
            else:
                value = record.other(field, self.mentioned) if wrong else value
                text = mark(self.spell(field, value), label * (not missing))
            predicate = self.pick(spec["say"]).format(text).replace("(s)", "" if value == 1 else "s")
            self.claims["does"].append(mark_predicate(predicate, label * missing))

    def features(self) -> str:
        has, lacks = self.claims["has"], self.claims["lacks"]
        halves = [self.phrase("has", join(has))] if has else []
        if lacks:
            verb = self.phrase("lacks")
            if verb.endswith(" no"):
                lacks = [re.sub(r"^([\x01\x02]?)an? ", r"\1", item) for item in lacks]
            listed = join(lacks, "and" if verb == "lacks" else "or")
            halves.append(re.sub(r"\bno ([\x01\x02])", r"\1no ", f"{verb} {listed}"))
        return self.pick(", but |, but it |, although it |; however, it ").join(halves)

    def sentences(self, errors: int) -> list[str]:
        rng, values = self.rng, self.record.values
        name, *fields = self.record.fields
        wrong_name = errors > 0 and rng.random() < 0.04
        title = mark(self.record.other(name), CONTRADICTED) if wrong_name else values[name.path]
        # Gaps, flags and opinions are where real answers most often go wrong.
        weights = [3 if values[f.path] is None or f.kind in (*FLAGS, "week", "topics") else 2 for f in fields]
        wrong = {f.path for f in rng.choices(fields, weights, k=errors - wrong_name)}
        known = [f.path for f in fields if values[f.path] is not None and f.path not in wrong]
        gaps = [f.path for f in fields if values[f.path] is None and f.path not in wrong]
        self.mentioned = {*wrong, *rng.sample(known, min(len(known), rng.randint(6, 9) - len(wrong)))}
        if gaps and rng.random() < 0.3:
            self.mentioned.add(rng.choice(gaps))
        for field in fields:
            if field.path in self.mentioned:
                self.claim(field, field.path in wrong)

        does, body = self.claims["does"], []
        while does:
            size = rng.choice([1, 2, 2, 2, 3, 3])
            body.append(join(does[:size]))
            does = does[size:]
        body += rng.sample([self.features(), *self.claims["week"]], 1 + len(self.claims["week"]))
        body = [predicate for predicate in body if predicate]
        subjects = self.phrases["subject"].format(noun=self.phrases["noun"]).split("|")
        openings = [self.phrase("intro", title), *rng.sample(subjects, len(subjects)), *["it"] * len(body)]
        result = [f"{opening} {text}" for opening, text in zip(openings, body, strict=False)]
        if opinions := self.claims["opinions"]:
            result.append(self.phrase("opinion" if len(opinions) == 1 else "opinions", *opinions))
        return [finish(sentence) + "." for sentence in result + self.claims["silent"]]

    def layout(self, sentences: list[str]) -> str:
        rng = self.rng
        opener = finish(self.phrase("opener")) + "\n\n" if rng.random() < 0.3 else ""
        if rng.random() < 0.12:
            bullet = self.pick("- |* |• ")
            return opener + "\n".join(bullet + sentence for sentence in sentences)
        closer = [finish(self.phrase("closer"))] if len(sentences) < 4 and rng.random() < 0.5 else []
        return opener + " ".join(sentences + closer)


def describe(record: Record) -> tuple[str, list[dict[str, object]]]:
    errors = record.rng.choices([0, 1, 2], [40, 38, 22])[0]
    # Bounded, because a record that is nearly all gaps may have too little to say.
    for _ in range(50):
        description = Description(record)
        sentences = description.sentences(errors)
        if 3 <= len(sentences) <= 5 - (". It " in sentences[0]):
            break
    return unmark(description.layout(sentences))


def examples(count: int, seed: int) -> Iterator[dict[str, object]]:
    """Yields two answers for each of `count` records. A smaller count gives a prefix of a larger one."""
    catalogue = list(schemas().items())
    for n in range(count):
        name, schema = catalogue[n % len(catalogue)]
        record = Record(schema, Random(f"{seed}-{n}"))
        group = f"records-{name}-{n}"
        question = record.pick(load("wording")["phrases"]["question"]).format(noun=schema["noun"])
        for variant in range(2):
            answer, spans = describe(record)
            yield {
                "id": f"{group}-{variant}",
                "task": "Records",
                "group": group,
                "question": question,
                "sources": [record.source],
                "answer": answer,
                "spans": spans,
            }
