"""Tables, sentences and figures from results, rendered through templates. No statistics."""

from mlrflow.report.files import render, render_index
from mlrflow.report.terminal import alerts, cautions, summary

__all__ = ["alerts", "cautions", "render", "render_index", "summary"]
