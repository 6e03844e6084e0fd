"""The sources and columns that a query names, told from its words alone."""

import re
from collections.abc import Iterable, Iterator, Sequence

_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|"((?:[^"]|"")*)"|('(?:[^']|'')*'|\w+|\S)""", re.S)
_BEFORE_A_TABLE = ("from", "join", "pivot", "unpivot", "table")
_AFTER_THE_TABLES = ("select", "where", "group", "order", "having", "window", "qualify", "limit", "values")
_OPENINGS = ("", "(", "union", "all", "name", "except", "intersect")  # in DuckDB, FROM alone is a statement
_ALL_COLUMNS = ("columns", "natural", "pivot", "unpivot")


def tables_named(query: str, sources: Iterable[str]) -> list[str]:
    """Those of the sources that stand where a table does."""
    found, among_tables, previous = set(), [False], ""  # at each depth of brackets
    for word in _words(query):
        is_table = previous in _BEFORE_A_TABLE or (previous in (",", "(") and among_tables[-1])
        if is_table:
            found.add(word.removeprefix('"'))
        if word == "(":
            among_tables.append(is_table)
        elif word == ")" and len(among_tables) > 1:
            among_tables.pop()
        elif word in ("from", *_AFTER_THE_TABLES):
            among_tables[-1] = word == "from"
        previous = word
    return [name for name in sources if name.lower() in found]


def columns_named(query: str, header: Sequence[str]) -> list[str]:
    """Those of a source's columns that the query may read: all, if it has a * or otherwise leaves them unnamed."""
    words = list(_words(query))
    pairs = list(zip(["", *words], words, strict=False))
    has_star = any(word == "*" and before in ("select", "distinct", "all", ",", ".") for before, word in pairs)
    has_star |= any(before == "*" and word in ("from", ",") for before, word in pairs)
    lacks_select = "select" not in words or any(
        word in ("from", "table") and before in _OPENINGS for before, word in pairs
    )
    if has_star or lacks_select or not {*words}.isdisjoint(_ALL_COLUMNS):
        return list(header)
    named = {word.removeprefix('"') for word in words}
    return [name for name in header if name.lower() in named]


def _words(query: str) -> Iterator[str]:
    """In lower case and without comments. A quoted name keeps its opening quote, so that it is no keyword."""
    for quoted, plain in _TOKEN.findall(query):
        if quoted or plain:
            yield ('"' + quoted.replace('""', '"') if quoted else plain).lower()
