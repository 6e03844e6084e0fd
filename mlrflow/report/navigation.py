"""The links between periods, and the notice of a stale comparison.

Both change when another period is run, long after a page was rendered. So they are a marked strip of the finished
page, which can be put in anew.
"""

import re
from dataclasses import dataclass

from mlrflow.report.formats import templates

_START, _END = b"<!-- periods -->", b"<!-- /periods -->\n"
_STRIP = re.compile(re.escape(_START) + b".*?" + re.escape(_END), re.DOTALL)
_TOP = {"html": (rb"<header\b[^>]*>\n?", rb"<body\b[^>]*>\n?", rb""), "md": (rb"\A# .*\n\n", rb"")}


@dataclass(frozen=True)
class Strip:
    links: list[tuple[str, str]]  # the words, and the address
    stale: str = ""


def stale_notice(period: str, outdated_by: str) -> str:
    return (
        f"The comparison in {period} is stale, as {outdated_by} was run after it. "
        f"To refresh it, run with --period {period}."
    )


def with_strip(page: bytes, extension: str, strip: Strip) -> bytes:
    page = _STRIP.sub(b"", page, count=1)
    if not (strip.links or strip.stale):
        return page
    at = next(found.end() for pattern in _TOP[extension] if (found := re.search(pattern, page)))
    return page[:at] + _START + b"\n" + templates.render(f"periods.{extension}", None, strip=strip) + _END + page[at:]
