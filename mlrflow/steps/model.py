"""One model, from its formula through every step that its options ask for."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from mlrflow.config.steps import Validation
from mlrflow.design import Design, Rows
from mlrflow.engine.learning import learn_design, rows_for
from mlrflow.engine.least_squares import least_squares
from mlrflow.engine.passes import Task, gather, gather_named
from mlrflow.errors import ModelError
from mlrflow.steps.anova import Anova, anova
from mlrflow.steps.base import HIDDEN, INLINE, Context, NotApplicable
from mlrflow.steps.biased import Tuning, fit_biased
from mlrflow.steps.change import Baseline, baseline
from mlrflow.steps.diagnostics import Diagnostics, diagnose
from mlrflow.steps.effects import Effects, effects
from mlrflow.steps.fit import Fit, fit
from mlrflow.steps.folds import Folds, make_folds
from mlrflow.steps.groups import Grouped, fit_groups
from mlrflow.steps.importance import Importance, importance
from mlrflow.steps.inference import Inference
from mlrflow.steps.predict import Prediction, Scores, predict_at, score
from mlrflow.steps.selection import Selection, select
from mlrflow.steps.sensitivity import Finding, Sensitivity, findings, judged, sensitivity
from mlrflow.steps.standardized import Slopes, slopes
from mlrflow.steps.validate import HeldOut, validate

T = TypeVar("T")
EXPLAINING_STEPS = ("diagnostics", "anova", "effects", "importance", "sensitivity")


@dataclass(frozen=True, eq=False)
class ModelResult:
    """With `by`, `fit` pools all the groups."""

    context: Context = field(metadata=HIDDEN)
    candidates: Design = field(metadata=HIDDEN)  # before any selection
    fit: Fit = field(metadata=INLINE)
    folds: Folds | None = field(default=None, metadata=HIDDEN)
    tuning: Tuning | None = None
    selection: Selection | None = None
    findings: dict[str, Finding] | None = None
    diagnostics: Diagnostics | None = None
    anova: Anova | None = None
    slopes: Slopes | None = field(default=None, metadata=INLINE)
    effects: Effects | None = None
    importance: Importance | None = None
    sensitivity: Sensitivity | None = None
    validate: HeldOut | None = None
    predictions: list[Prediction] | None = None
    scores: Scores | None = None
    grouped: Grouped | None = field(default=None, metadata=INLINE)
    group_details: dict[str, "ModelResult"] | None = None  # the groups that get their own page
    baseline: Baseline | None = None
    skipped: dict[str, str] = field(default_factory=dict)  # by step, the reason


async def analyse_model(context: Context, within: Design | None = None) -> ModelResult:
    """`within` is the pooled design, narrowed to one group's rows."""
    spec = context.spec
    result = await fit_model(context, within.rows if within else Rows(), within, diagnosed=not spec.by or bool(within))
    if spec.by and not within:
        result = await _with_groups(result)
    else:
        result = await _with_steps(result)
    period = context.config.period
    if period and period.changes and not within:
        result = replace(result, baseline=await baseline(context, result.fit, result.grouped))
    return result


async def fit_model(context: Context, rows: Rows, shared: Design | None = None, diagnosed: bool = False) -> ModelResult:
    """The fit on those of `rows` that the model can use. Diagnostics run here, to share its pass over residuals."""
    spec, table, formula = context.spec, context.table, context.formula()
    rows &= rows_for(table, formula, spec.weights, spec.role_columns)
    encoders = {**shared.encoders, formula.outcome: shared.outcome} if shared else {}
    design = candidates = await learn_design(table, formula, rows, spec.weights, encoders)
    folds = selection = None
    if spec.method != "ols" or spec.select:
        folds = await make_folds(context, design, spec.validation or Validation())
        if not spec.select:
            fitted, tuning = await fit_biased(context, design, folds)
            return ModelResult(context, candidates, fitted, folds, tuning)
        subset, selection = await select(context, design, folds)
        design = _narrowed(design, subset)
    solved = await least_squares(table, design)
    skipped: dict[str, str] = {}
    checking = diagnose(context, solved) if diagnosed and spec.diagnostics else None
    fitted, diagnostics = await gather(fit(context, solved), _attempt("diagnostics", checking, skipped))
    return ModelResult(
        context, candidates, fitted, folds, selection=selection, diagnostics=diagnostics, skipped=skipped
    )


def _narrowed(design: Design, terms: frozenset[int]) -> Design:
    formula = design.formula.keeping(terms)
    encoders = {variable: design.encoders[variable] for variable in (*formula.variables, *formula.offsets)}
    return replace(design, formula=formula, encoders=encoders)


async def _attempt(step: str, task: Task[T] | None, skipped: dict[str, str]) -> T | None:
    try:
        return await task if task else None
    except NotApplicable as reason:
        skipped[step] = str(reason)
        return None


async def _with_steps(result: ModelResult) -> ModelResult:
    context, fitted, skipped = result.context, result.fit, dict(result.skipped)
    spec = context.spec
    tasks: dict[str, Task[Any] | None] = {}
    changes: dict[str, Any] = {}
    if spec.predict and spec.predict.at:
        changes["predictions"] = [predict_at(fitted, row) for row in spec.predict.at]
    if fitted.inference:
        changes["findings"] = await findings(context, fitted, fitted.inference)
        tasks = _explaining(result, fitted.inference, changes["findings"])
    else:
        reason = f"least-squares inference does not hold for 'method: {spec.method}'"
        skipped |= {step: reason for step in EXPLAINING_STEPS if getattr(spec, step)}
    if spec.validation:
        tasks["validate"] = validate(context, result.candidates, spec.validation, fitted.sample, result.folds)
    if (scoring := context.scoring) and not spec.by:
        tasks["scores"] = score(fitted, scoring, context.config.data[scoring.name].id)
    changes |= await gather_named({step: _attempt(step, task, skipped) for step, task in tasks.items()})
    if checked := changes.get("sensitivity"):
        changes["findings"] = {key: judged(key, one, checked.variants) for key, one in changes["findings"].items()}
    return replace(result, skipped=dict(sorted(skipped.items())), **changes)


def _explaining(result: ModelResult, inference: Inference, found: dict[str, Finding]) -> dict[str, Task[Any] | None]:
    context, fitted = result.context, result.fit
    spec, tests = context.spec, result.diagnostics.tests if result.diagnostics else None
    return {
        "anova": anova(fitted, inference) if spec.anova else None,
        "slopes": slopes(context, fitted, inference),
        "effects": effects(context, fitted, inference, spec.effects) if spec.effects else None,
        "importance": importance(context, inference.fit, spec.importance) if spec.importance else None,
        "sensitivity": (
            sensitivity(context, fitted, inference, found, tests, spec.sensitivity) if spec.sensitivity else None
        ),
    }


async def _with_groups(result: ModelResult) -> ModelResult:
    context, design, by = result.context, result.fit.design, result.context.spec.by
    assert by and result.fit.inference
    grouped = await fit_groups(context, result.fit.inference.fit, by)
    cells, skipped = grouped.inference.fit.groups, dict(result.skipped)
    assert cells
    if context.scoring:
        skipped["scores"] = "a source is not scored group by group; use an interaction with the group instead"
    if cells.count > by.pages:
        return replace(result, grouped=grouped, skipped=skipped)

    async def detail(name: str, key: float) -> ModelResult | None:
        try:
            return await analyse_model(context, replace(design, rows=replace(design.rows, group=(by.column, key))))
        except ModelError as error:
            skipped[f"the page of {name}"] = str(error).rstrip(".")
            return None

    keys = zip(grouped.groups.items(), cells.starts.tolist(), strict=True)
    details = await gather_named({name: detail(name, key) for (name, group), key in keys if not group.skipped})
    pages = {name: page for name, page in details.items() if page}
    return replace(result, grouped=grouped, group_details=pages, skipped=dict(sorted(skipped.items())))
