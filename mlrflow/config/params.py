"""`${name}` and `${env:NAME}` in a config's values."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from mlrflow import limits
from mlrflow.config.document import Document, KeyPath, typed
from mlrflow.errors import suggest

ENVIRONMENT = re.compile(r"\$\{env:([^{}]*)\}")
_PARAMETER = re.compile(r"\$\{(?!env:)([^{}]*)\}")


def with_params(document: Document, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The content with parameters filled in. References to the environment stay, so this is safe to record."""
    declared = document.content.get("params") or {}
    if not isinstance(declared, dict):
        return document.content
    for name in overrides.keys() - declared.keys():
        document.complain((), f"--set names '{name}', which is not under 'params'.{suggest(name, declared)}")
    params = declared | dict(overrides)
    room = limits.CONFIG_BYTES

    def lookup(name: str, path: KeyPath) -> Any:
        nonlocal room
        room -= len(str(params.get(name))) if room >= 0 else 0
        if name not in params:
            document.complain(path, f"'{name}' is not under 'params'.{suggest(name, params)}")
        elif path[-1] == "query":
            document.complain(path, f"values are bound in SQL, never pasted. Write :{name} in place of ${{{name}}}.")
        elif room < 0:
            document.complain((), f"parameters expand to more than {limits.CONFIG_BYTES:,} characters.")
        else:
            return params[name]
        return ""

    others = {key: value for key, value in document.content.items() if key != "params"}
    return _fill(others, (), _PARAMETER, lookup) | ({"params": params} if params else {})


def with_environment(content: dict[str, Any], document: Document, environment: Mapping[str, str]) -> dict[str, Any]:
    def lookup(name: str, path: KeyPath) -> Any:
        if name not in environment:
            document.complain(path, f"the environment variable {name} is not set.")
            return ""
        if path[-1] == "query":
            document.complain(path, "values are bound in SQL, never pasted. Put this under 'params' and write :name.")
        value = typed(environment[name])
        return value if str(value).lower() == environment[name].lower() else environment[name]

    return _fill(content, (), ENVIRONMENT, lookup)


def _fill(value: Any, path: KeyPath, pattern: re.Pattern[str], lookup: Callable[[str, KeyPath], Any]) -> Any:
    """A value that is one reference takes the type of what it refers to."""
    if isinstance(value, dict):
        return {str(key): _fill(item, (*path, key), pattern, lookup) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_fill(item, (*path, index), pattern, lookup) for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    if whole := pattern.fullmatch(value):
        return lookup(whole[1], path)
    return pattern.sub(lambda reference: str(lookup(reference[1], path)), value)
