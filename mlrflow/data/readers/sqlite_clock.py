"""Puts SQLite's comparisons with a period on the period's clock.

SQLite has no times, only text and numbers. As text, 2026-11-02T03:00Z comes after 2026-11-02, although in Los Angeles
it is the evening before. As in a file, a time with a zone is converted, and one without is taken as it stands.
"""

import re
import sqlite3
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

_DATED = re.compile(r"\d{4}-\d\d-\d\d")
_BOUND = r":period_(?:start|end)\b"
_COLUMN = r'(?:[^\W\d]\w*|"[^"]+")(?:\.(?:\w+|"[^"]+"))*'
_SECONDS = r"\b(?:unixepoch\s*\(|strftime\s*\(\s*'%s'\s*,)\s*"
_CALENDAR = r"\b(?:(?:date|datetime|julianday)\s*\(|strftime\s*\(\s*'[^']*'\s*,)\s*"
_COMPARED = rf"(?=\s*(?:[<>=]=?|between)\s*(?:{_SECONDS}|{_CALENDAR})?{_BOUND})"
_OPAQUE = r"""(?P<opaque>--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|`[^`]*`)"""
_INDEXABLE = rf"(?P<before>\b(?:where|and|on)\s+|\(\s*)(?P<column>{_COLUMN})\s*"
_ENDS = r"(?=\s*(?:[);]|$|--|(?!is\b)[a-z]))"
_BEFORE, _AFTER = r"date(\g<bound>, '-2 days')", r"ifnull(date(\g<bound>, '+2 days'), '9999-99')"
_REWRITES = (
    # A collation of ours is slow, and no index serves it. Plain text settles all but the days around the bound.
    (
        rf"{_INDEXABLE}(?P<test>>=?\s*(?P<bound>{_BOUND})){_ENDS}",
        rf"\g<before>\g<column> >= {_BEFORE} AND (\g<column> >= {_AFTER} OR \g<column> \g<test>)",
    ),
    (
        rf"{_INDEXABLE}(?P<test><=?\s*(?P<bound>{_BOUND})){_ENDS}",
        rf"\g<before>\g<column> < {_AFTER} AND (\g<column> < {_BEFORE} OR \g<column> \g<test>)",
    ),
    # SQLite's own functions would work in UTC.
    (rf"(?P<call>{_SECONDS})(?P<time>{_COLUMN})\s*\){_COMPARED}", r"\g<call>period_instant(\g<time>))"),
    (rf"(?P<call>{_SECONDS})(?P<time>{_BOUND})", r"\g<call>period_instant(\g<time>)"),
    (rf"(?P<call>{_CALENDAR})(?P<time>{_COLUMN})\s*\){_COMPARED}", r"\g<call>period_clock(\g<time>))"),
    (
        rf"(?P<call>{_CALENDAR})(?P<time>{_COLUMN}\s*,\s*'unixepoch')\s*\){_COMPARED}",
        r"\g<call>period_clock(datetime(\g<time>) || 'Z'))",
    ),
    # The other bounds compare as times.
    (rf"{_BOUND}(?!, '[-+]2 days')", r"\g<0> COLLATE period_clock"),
)


def on_the_periods_clock(query: str) -> str:
    for pattern, template in _REWRITES:
        query = _rewritten(query, pattern, template)
    return query


def _rewritten(query: str, pattern: str, template: str) -> str:
    return re.sub(
        f"{pattern}|{_OPAQUE}", lambda found: found["opaque"] or found.expand(template), query, flags=re.I | re.S
    )


def set_clock(connection: sqlite3.Connection, zone_name: str) -> None:
    """Defines what `on_the_periods_clock` refers to."""
    zone = ZoneInfo(zone_name)

    @lru_cache(64)
    def clock(value: Any) -> Any:
        with suppress(TypeError, ValueError, OverflowError):
            if _DATED.match(value):
                moment = datetime.fromisoformat(value)
                return str(moment.astimezone(zone).replace(tzinfo=None) if moment.tzinfo else moment)
        return value

    def instant(value: Any) -> Any:
        with suppress(TypeError, ValueError, OverflowError):
            moment = datetime.fromisoformat(value)
            return str(moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC))
        return value

    def compare(one: str, other: str) -> int:
        one, other = clock(one), clock(other)
        return (one > other) - (one < other)

    connection.create_function("period_clock", 1, clock, deterministic=True)
    connection.create_function("period_instant", 1, instant, deterministic=True)
    connection.create_collation("period_clock", compare)
