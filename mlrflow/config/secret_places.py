"""Where `${env:NAME}` may stand. A key that is not listed here is printed in some form, so it takes no secret."""

from typing import Any

from mlrflow.config.document import KeyPath

_UNPRINTED_SECTIONS = ("params", "notify", "engine", "checks", "comparisons", "goal", "seed")
_SOURCE_KEYS = {
    "path", "url", "database", "table", "query_file", "sha256", "format", "sheet", "skip_rows", "header_rows",
    "skip_footer", "delimiter", "decimal", "encoding", "filter", "min_rows", "max_rows", "max_missing", "fresh_within",
}  # fmt: skip
_REPORT_KEYS = {"templates", "logo", "reference_docx", "illustrated_models"}
_CHOICES = {  # among words of our own, or the names that the config gives to its sources and models
    "data", "extends", "model", "primary", "type", "se", "family", "link", "method", "rule", "adjust", "metrics",
    "search", "criterion", "every", "default", "against", "formats", "sections", "cells",
}  # fmt: skip
_NAMED_BY_USERS = {"rename", "join", "levels", "scores", "at"}  # so a key below one of these means nothing to us


def is_query(path: KeyPath) -> bool:
    return path[0] == "data" and path[-1] == "query" and path[-2] not in ("derive", "rename")


def is_prose(path: KeyPath) -> bool:
    """Text that is only ever printed, so the reference can stand in for the value."""
    is_label = path[0] == "variables" and path[2:] in (("label",), ("unit",))
    return is_label or path[0] in ("title", "description") or path[:2] in (("report", "notes"), ("report", "rows"))


def objection(path: KeyPath, value: Any, is_location: bool) -> str | None:
    """Why the key at `path` takes no secret. `is_location` if its text is all that the config says of a source."""
    keys = [key for key in path if isinstance(key, str)]
    section, key = keys[0], keys[-1]
    if is_query(path):
        return "values are bound in SQL, never pasted. Put this under 'params' and write :name."
    if section in ("models", "defaults") and (key in ("formula", "add", "drop") or keys == ["models", key]):
        return "reports print a formula, and ${env:...} is kept secret. Use 'params' with --set, or 'derive'."
    if is_location or section in _UNPRINTED_SECTIONS or (section == "data" and keys[-2] == "derive"):
        return None
    allowed = _CHOICES | {"data": _SOURCE_KEYS, "report": _REPORT_KEYS}.get(section, set())
    if _NAMED_BY_USERS.isdisjoint(keys[-2:]) and (key in allowed or isinstance(value, bool)):
        return None
    return "outputs show this value, and ${env:...} is kept secret. Use 'params' with --set."
