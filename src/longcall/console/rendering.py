"""The templates. Whatever they print is escaped, and has its control characters spelled out."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from longcall.console import wording
from longcall.core.digest import digest
from longcall.core.plaintext import visible
from longcall.core.status import timestamp

FOLDER = Path(__file__).parent
ASSET_TYPES = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
MOST_ARGUMENTS = 50


@cache
def asset(name: str) -> bytes:
    return (FOLDER / "static" / name).read_bytes()


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def argument_rows(text: str, limit: int) -> list[tuple[str, str]]:
    arguments = list(json.loads(text).items())
    rows = [(name, wording.shown(value, limit)) for name, value in arguments[:MOST_ARGUMENTS]]
    return [*rows, ("…", f"and {len(arguments) - len(rows):,} more")] if len(arguments) > len(rows) else rows


def _as_text(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(FOLDER / "templates"),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "wording": wording,
        "timestamp": timestamp,
        "argument_rows": argument_rows,
        "assets_version": digest([asset(name).decode() for name in ASSET_TYPES])[:8],
    }
    return environment
