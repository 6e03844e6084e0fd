"""YAML text to plain values, typed as in YAML 1.2, with the line of every key."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from mlrflow import limits
from mlrflow.errors import ConfigError

KeyPath = tuple[str | int, ...]
QUOTE_IT = "Put the value in quotes."
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")  # a leading zero marks a code, such as 007
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_LAYOUT_TABS = re.compile(r"(?<=[:,\-{\[])[ \t]*\t(?![\"'],? *$)|\t+(?= *(#|$))", re.MULTILINE)


@dataclass
class Document:
    """A config's values, and the problems found in it so far."""

    name: str
    content: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    problems: list[tuple[int, str]] = field(default_factory=list)

    def line(self, path: KeyPath) -> int:
        """Of the longest part of `path` that the file spells out; 0 if there is no file."""
        known: KeyPath = ()
        for key in path:
            if (*known, key) in self.lines:
                known = (*known, key)
        return self.lines.get(known, 0)

    def where(self, *path: str | int) -> str:
        return f"{self.name}:{line}" if (line := self.line(path)) else self.name

    def complain(self, path: KeyPath, message: str) -> None:
        self.problems.append((self.line(path), f"{self.spelled(path)}: {message}" if path else message))

    def spelled(self, path: KeyPath) -> str:
        """Without the name that a lone, unnamed source is given."""
        unnamed = path[:2] == ("data", "data") and path[:2] not in self.lines
        return ".".join(map(str, path[unnamed:]))

    def raise_problems(self) -> None:
        if self.problems:
            found = sorted(dict.fromkeys(self.problems), key=lambda problem: problem[0])
            raise ConfigError("\n".join(f"{self.name}{f':{line}' if line else ''}: {text}" for line, text in found))


def typed(text: str) -> Any:
    """The value of an unquoted scalar."""
    if text.lower() in _WORDS and text in (text.lower(), text.upper(), text.capitalize()):
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else text


def read_document(text: str, name: str) -> Document:
    document = Document(name, lines={(): 1})
    text = _without_tabs(text, name)
    events = yaml.parse(text, yaml.SafeLoader)
    try:
        for event in events:
            if isinstance(event, yaml.NodeEvent):
                value = _Builder(document, events).build(event, ())
                if value is not None and document.content is not None:
                    raise ConfigError(f"{name}:{_line(event)}: a config is one YAML document. Remove the '---'.")
                document.content = document.content if value is None else value
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_explain(error, text, name)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ConfigError(f"{name}:{line}: it holds a control character. Save the file as UTF-8 text.") from None
    return document


def _without_tabs(text: str, name: str) -> str:
    """YAML forbids tabs for layout. Alone they are unambiguous; beside space indents, their width is unknown.

    No-break spaces, which come with text pasted from a web page, count as spaces in the layout.
    """
    tabbed = re.search(r"^ *\t[ \t]*[^\s#]", text, re.MULTILINE)
    if tabbed and re.search(r"^ +[^\s#]", text, re.MULTILINE):
        line = text.count("\n", 0, tabbed.start()) + 1
        raise ConfigError(f"{name}:{line}: this line is indented with a tab, and others with spaces. Use spaces.")
    text = re.sub(r"^[ \t\xa0]+", lambda indent: " " * len(indent[0].expandtabs(4)), text, flags=re.MULTILINE)
    return _LAYOUT_TABS.sub(" ", re.sub(r"(?m)^([ -]*[\w ]+:)\xa0", r"\1 ", text))


def _explain(error: yaml.MarkedYAMLError, text: str, name: str) -> str:
    unclosed = error.context_mark and any(word in str(error.context) for word in ("quoted", "flow", "simple key"))
    mark = error.context_mark if unclosed else error.problem_mark
    line = mark.line if mark else 0
    source = "".join(text.split("\n")[line : line + 1])
    hint = "Check its indentation, brackets and quotes."
    if re.search(r"\$\{|: +[`!*&%@]|: .*: ", source):
        hint = f"{QUOTE_IT} YAML gives a meaning of its own to ': ', to braces, and to a leading symbol."
    elif '"' in source and "\\" in source:
        hint = "Inside double quotes a backslash is special; use single quotes or forward slashes."
    return f"{name}:{line + 1}: this is not valid YAML ({error.problem}). {hint}"


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 0


class _Builder:
    """Builds values from parser events, so that no tag ever constructs an object."""

    def __init__(self, document: Document, events: Iterator[yaml.Event]) -> None:
        self.document = document
        self.events = events
        self.anchors: dict[str | None, tuple[Any, int, int]] = {}  # value, size and depth
        self.size = 0
        self.deepest = 0

    def build(self, event: Any, path: KeyPath) -> Any:
        size_before, deepest_before = self.size, self.deepest
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self._fatal(event, f"'*{event.anchor}' refers to no earlier anchor. {QUOTE_IT}")
            value, size, depth = self.anchors[event.anchor]
            self._grow(event, size, len(path) + depth)
            return value
        self.deepest = 0
        self._grow(event, 1 + len(getattr(event, "value", "")) // 50, len(path))
        if event.tag is not None:
            self.document.problems.append((_line(event), f"YAML reads a leading '!' as a tag. {QUOTE_IT}"))
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else typed(event.value)
        else:
            value = self._sequence(path) if isinstance(event, yaml.SequenceStartEvent) else self._mapping(path)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.size - size_before, self.deepest - len(path))
        self.deepest = max(self.deepest, deepest_before)
        return value

    def _sequence(self, path: KeyPath) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            self.document.lines[(*path, len(items))] = _line(event)
            items.append(self._whole(event, (*path, len(items))))
        return items

    def _mapping(self, path: KeyPath) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._fatal(event, f"a key must be plain text. {QUOTE_IT}")
            key = event.value
            if key in entries:
                first = self.document.lines[(*path, key)]
                self.document.problems.append((_line(event), f"'{key}' is repeated; merge it with line {first}."))
            self.document.lines[(*path, key)] = _line(event)
            entries[key] = self._whole(next(self.events), (*path, key))
        merged = entries.pop("<<") if isinstance(entries.get("<<"), dict) else {}
        return merged | entries

    def _whole(self, event: Any, path: KeyPath) -> Any:
        """Inside {...} and [...], YAML cuts an unquoted `poly(x, 2)` at the comma."""
        if isinstance(event, yaml.ScalarEvent) and not event.style and event.value.count("(") > event.value.count(")"):
            mark: Any = event.end_mark
            if mark.buffer[mark.pointer :].lstrip(" ").startswith(","):
                raise self._fatal(event, f"YAML cuts '{event.value}' at the comma that follows. {QUOTE_IT}")
        return self.build(event, path)

    def _grow(self, event: yaml.Event, size: int, depth: int) -> None:
        self.size += size
        self.deepest = max(self.deepest, depth)
        if depth > limits.CONFIG_DEPTH:
            raise self._fatal(event, f"nested more than {limits.CONFIG_DEPTH} levels deep.")
        if self.size > limits.CONFIG_VALUES:
            raise self._fatal(event, f"the config expands to more than {limits.CONFIG_VALUES:,} values.")

    def _fatal(self, event: yaml.Event, message: str) -> ConfigError:
        return ConfigError(f"{self.document.name}:{_line(event)}: {message}")
