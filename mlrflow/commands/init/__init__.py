"""`init`: a commented config for a data file, which runs as it is."""

import os
import re
from pathlib import Path

import yaml

from mlrflow.commands.init.proposal import Proposal, propose
from mlrflow.engine.workers import Progress
from mlrflow.errors import ConfigError, DataError
from mlrflow.formula import quote

CONFIG = Path("mlrflow.yaml")
_MOST_COMMENTS = 40
_TEXT = """\
# Run this with: mlrflow run --open
# For completion in your editor: mlrflow schema > mlrflow.schema.json
title: {title}

data:
  path: {path}
  # id: rownames  # a column that names the rows; this one means the unnamed first column that R writes
  # missing: [NA, "?", -9999]  # the values that mean missing
  # derive: {{ratio: a / b}}  # new columns
  # filter: a > 0  # the rows to keep

# Labels and units, for the report's sentences and figures:
# variables:
#   {outcome}: {{label: a plain name, unit: kg}}

models:
  main:
    # outcome ~ predictors, as in R: log(x), poly(x, 2) and a * b all work.
    formula: {formula}
{left_out}\
    # se: hc3  # robust standard errors, or {{cluster: COLUMN}}
    # validate: true  # measure the error on held-out rows
  # smaller: {{extends: main, drop: [{last}]}}

# comparisons:
#   which: [smaller, main]
"""


def init(data: str, outcome: str | None, progress: Progress) -> Proposal:
    if os.path.lexists(CONFIG):
        raise ConfigError(f"{CONFIG} already exists. Edit it, move it, or run init in another folder.")
    if re.search(r"\$\{|[\ud800-\udfff]", data):
        raise ConfigError("a config cannot name this file. Rename it, in UTF-8 and without '${'.")
    is_url = data.lower().startswith(("http://", "https://"))
    location = data if is_url else _nearby(Path(data))
    proposal = propose(location, outcome, progress)
    text = _config(location, is_url, proposal)
    with CONFIG.open("x", encoding="utf-8") as file:
        file.write(text)
    if proposal.problem:
        raise DataError(f"wrote {CONFIG}, but it needs a fix before it runs: {proposal.problem}")
    return proposal


def _nearby(path: Path) -> str:
    """Relative where the file is below the config, so that the two can move together."""
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()


def _config(location: str, is_url: bool, proposal: Proposal) -> str:
    terms = [quote(name) for name in proposal.predictors] or ["1"]
    reasons = [f"Left out {name}: {reason}" for name, reason in proposal.left_out.items()]
    if len(reasons) > _MOST_COMMENTS:
        reasons[_MOST_COMMENTS:] = [f"And {len(reasons) - _MOST_COMMENTS:,} more columns."]
    return _TEXT.replace("path:", "url:" if is_url else "path:").format(
        title=_scalar(f"What predicts {proposal.outcome}"),
        path=_scalar(location),
        outcome=_scalar(proposal.outcome),
        formula=_scalar(f"{quote(proposal.outcome)} ~ {' + '.join(terms)}"),
        left_out="".join(f"    # {''.join(c if c.isprintable() else ' ' for c in line)}\n" for line in reasons),
        last=_scalar(terms[-1]),
    )


def _scalar(text: str) -> str:
    """On one line, and in quotes unless it is plainly text."""
    if re.fullmatch(r"[A-Za-z][\w ./~+-]*\w", text) and isinstance(yaml.safe_load(text), str):
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=float("inf")).strip()
