"""Levels that mean something in HTML, Markdown, Jinja, LaTeX or a spreadsheet."""

import pandas as pd
from support import PENGUINS

HOSTILE = [
    "<script>alert(1)</script>",
    "a|b",
    "$x$",
    "{{ 7*7 }}",
    "=SUM(A1)",
    "\\input{x} 50% & _#^~",
    "[a](b) *c* `d`",
    "日本",
]


def hostile_files():
    frame = pd.read_csv(PENGUINS)
    return {"d.csv": frame.assign(g=[HOSTILE[row % len(HOSTILE)] for row in range(len(frame))]).to_csv(index=False)}
