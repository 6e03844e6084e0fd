"""Keeps passwords and tokens out of outputs and messages."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from mlrflow.config.params import ENVIRONMENT

MASK = "***"
_PASSWORD = re.compile(r"://[^/:\s]*:(\S+)@")
_TOKEN_AS_USER = re.compile(r"https?://([^/:@\s]+)@")
_KEYED = re.compile(r"[?&;][^=&;\s]*(?:pass|pwd|token|key|secret|sig|auth|credential|odbc)[^=&;\s]*=([^&;\s]+)", re.I)


def secrets_in(content: Any, path: tuple[str, ...] = ()) -> Iterator[str]:
    """The secret parts of every address in a config. The whole of a notification address is one."""
    if isinstance(content, dict):
        for key, item in content.items():
            yield from secrets_in(item, (*path, key))
    elif isinstance(content, list):
        for item in content:
            yield from secrets_in(item, path)
    elif isinstance(content, str) and (path[:2] == ("notify", "urls") or "://" in content):
        found = [secret for pattern in (_PASSWORD, _TOKEN_AS_USER, _KEYED) for secret in pattern.findall(content)]
        for secret in [content, *found] if path[:2] == ("notify", "urls") else found:
            if not ENVIRONMENT.fullmatch(secret):
                yield from (secret, unquote(secret))


def redact(text: str, secrets: Iterable[str]) -> str:
    """The text with each secret masked where it stands as a word of its own."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, text)
    return text
