"""Writes settings.md from the settings' definition."""

from pathlib import Path
from typing import Literal, get_args, get_origin

import msgspec

from groundwire.services.settings import Settings, describe
from groundwire.streaming.limits import Limits
from groundwire.streaming.log.connection import Connection

PATH = Path(__file__).with_name("settings.md")
INTRODUCTION = """\
<!-- Written by `python -m docs.write_settings_page`. -->
# Settings

The setting `idle_seconds` is given in any of these ways. The variable is used where the others are silent.

| Where | How |
|---|---|
| Environment | `GROUNDWIRE_IDLE_SECONDS=300` |
| `groundwire serve` | `--idle-seconds 300` |
| Python | `Guard(idle_seconds=300)` |
| A Ray Serve config | `args: {idle_seconds: 300}` |
| The Helm chart | `settings: {idle_seconds: 300}`. A few have [values of their own](deployment.md#values). |

A **secret** has no option and may not be in `args` or `settings`. Give it as its variable, or in a file that
the variable with `_FILE` names, such as `GROUNDWIRE_API_KEY_FILE`. Tracing uses the standard
[`OTEL_*` variables](observability.md#turning-export-on).
"""


def row(setting):
    default = "" if setting.default is None else f"`{msgspec.json.encode(setting.default).decode()}`"
    default = "secret" if setting.is_secret else default.replace('"', "").replace(".0`", "`")
    kind, meaning = get_args(setting.type)[0], setting.description
    if get_origin(kind) is Literal:
        meaning += f" One of {', '.join(f'`{choice}`' for choice in get_args(kind))}."
    return f"| `{setting.name}` | {default} | {meaning} |\n"


def render():
    page = INTRODUCTION
    for title, group in (("Service", Settings), ("Kafka", Connection), ("Limits", Limits)):
        page += f"\n## {title}\n\n| Setting | Default | Meaning |\n|---|---|---|\n"
        page += "".join(map(row, describe(group)))
    return page


if __name__ == "__main__":
    PATH.write_text(render(), "utf-8")
