"""`validate`: all that can be found wrong with a config and its data without fitting."""

from collections.abc import Iterator

from mlrflow.commands.notify import recipients
from mlrflow.commands.periods import as_period, check_fresh, choose, recurrence_of
from mlrflow.config import Project
from mlrflow.data import Catalog
from mlrflow.engine.workers import Progress
from mlrflow.errors import ConfigError, DataError, listing, suggest
from mlrflow.formula import label, parse_formula
from mlrflow.runner import open_contexts, open_workers
from mlrflow.steps.base import Context


def validate(project: Project, period: str | None, progress: Progress) -> tuple[dict[str, int], list[str]]:
    """The rows of each source, and warnings. A config is valid even if today's default period has no data yet."""
    recipients(project)
    if (templates := project.config.report.templates) and not (project.folder / templates).is_dir():
        with project.at("report", "templates"):
            raise ConfigError(f"{templates} is not a folder. Paths are relative to the config.")
    recurrence = recurrence_of(project, period)
    with open_workers(project, progress) as workers, Catalog(project, workers) as catalog:
        try:
            return _check(project, catalog, period), []
        except DataError as error:
            if period is not None or not (recurrence and recurrence.column):
                raise
            return _check(project, catalog, "latest"), [f"a run without --period would fail today: {error}"]


def _check(project: Project, catalog: Catalog, asked: str | None) -> dict[str, int]:
    recurrence = project.config.period
    span = choose(project, recurrence, catalog, asked)[-1] if recurrence else None
    contexts = open_contexts(project, catalog, as_period(span).window if span else None)
    for name, context in contexts.items():
        if recurrence and span:
            check_fresh(project, recurrence, context.table, span, asked)
        for key, message in _unknown_names(context):
            project.document.complain(("models", name, *key.split(".")), message)
    project.document.raise_problems()
    return {context.table.origin.location: context.table.rows for context in contexts.values()}


def _unknown_names(context: Context) -> Iterator[tuple[str, str]]:
    spec, formula = context.spec, context.formula()
    effects, predictors = spec.effects, formula.predictors
    named = {
        "focal": spec.focal or [],
        "effects.show": [name for names in (effects and effects.show) or [] for name in names],
        "effects.added_variable": (effects and effects.added_variable) or [],
        "predict.at": [name for row in spec.predict.at for name in row if name != spec.weights] if spec.predict else [],
    }
    for key, names in named.items():
        for name in names:
            if name.strip("`") not in predictors:
                hint = suggest(name, predictors) or f" Its predictors are {listing(predictors, 10)}."
                yield key, f"'{name}' is not a predictor of this model.{hint}"
    terms = set(map(frozenset, formula.terms))
    for text in spec.select.keep if spec.select else ():
        if not terms.issuperset(map(frozenset, parse_formula(f"{formula.outcome} ~ {text}").terms)):
            yield "select.keep", f"'{text}' is not a term of this model.{suggest(text, map(label, formula.terms))}"
