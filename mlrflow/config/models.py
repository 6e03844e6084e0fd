"""One entry of `models`, and how it inherits from `extends` and `defaults`."""

from typing import Annotated, Literal

from pydantic import Field

from mlrflow.config.base import FormulaText, Section, Text, Texts, shorthand, switch
from mlrflow.config.standard_errors import StandardErrors, StandardErrorsKey
from mlrflow.config.steps import Anova, Diagnostics, Effects, Importance, Predict, Select, Sensitivity, Validation
from mlrflow.formula import amend

Method = Literal["ols", "ridge", "lasso", "elastic_net", "pcr", "pls"]
TUNING_KEYS: dict[str, tuple[Method, ...]] = {
    "penalty": ("ridge", "lasso", "elastic_net"),
    "mixture": ("elastic_net",),
    "components": ("pcr", "pls"),
    "select": ("ols",),
    "by": ("ols",),
}


class By(Section):
    column: Text = Field(description="The column that defines the groups.")
    min_rows: int = Field(default=0, ge=0, description="Smaller groups are listed but not fitted.")
    pages: int = Field(
        default=20, ge=0, description="With up to this many groups, each gets every step and its own page."
    )


class ModelSpec(Section):
    formula: FormulaText = Field(default="", description="The model in R's formula language.")
    extends: Text | None = Field(default=None, description="Another model, whose keys this one starts from.")
    add: Texts = Field(default=[], description="Terms to add to the formula.")
    drop: Texts = Field(default=[], description="Terms to drop from the formula.")
    data: Text | None = Field(default=None, description="The source to fit; needed only with several.")
    weights: Text | None = Field(default=None, description="A column of weights, for weighted least squares.")
    se: StandardErrorsKey = Field(
        default=StandardErrors.model_construct(),
        description="`classical`, `hc0` to `hc3`, `{cluster: COLUMN}` or `{newey_west: LAGS}`.",
    )
    level: float = Field(default=0.95, gt=0, lt=1, description="The confidence level.")
    focal: Texts | None = Field(
        default=None, description="The predictors to narrate. The others are only adjusted for."
    )
    by: Annotated[By | None, shorthand("column", str, By)] = Field(
        default=None, description="Fit each group separately."
    )
    method: Method = Field(default="ols", description="The estimator.")
    penalty: float | None = Field(
        default=None, ge=0, description="glmnet's lambda. By default, cross-validation chooses."
    )
    mixture: float = Field(default=0.5, ge=0, le=1, description="The lasso's share of an elastic net: glmnet's alpha.")
    components: int | None = Field(
        default=None, ge=1, description="For PCR and PLS. By default, cross-validation chooses."
    )
    rule: Literal["min", "one_se"] = Field(
        default="min",
        description="Cross-validation takes the least error, or the simplest model within one standard error.",
    )
    select: Annotated[Select | None, switch(Select)] = Field(default=None, description="Choose a subset of the terms.")
    diagnostics: Annotated[Diagnostics | None, switch(Diagnostics)] = Field(
        default=Diagnostics.model_construct(), description="Check the model's assumptions."
    )
    anova: Annotated[Anova | None, switch(Anova)] = Field(
        default=Anova.model_construct(), description="Test whole terms."
    )
    effects: Annotated[Effects | None, switch(Effects)] = Field(
        default=Effects.model_construct(), description="Average predictions, slopes and contrasts."
    )
    importance: Annotated[Importance | None, switch(Importance)] = Field(
        default=Importance.model_construct(), description="Share R² among the terms."
    )
    sensitivity: Annotated[Sensitivity | None, switch(Sensitivity)] = Field(
        default=Sensitivity.model_construct(), description="Refit in other defensible ways, and say what holds up."
    )
    validation: Annotated[Validation | None, switch(Validation)] = Field(
        default=None,
        alias="validate",
        description="Measure error on held-out rows. On by default under `goal: predict`.",
    )
    predict: Annotated[Predict | None, switch(Predict)] = Field(default=None, description="Predict, with intervals.")

    def inheriting(self, parent: "ModelSpec") -> "ModelSpec":
        """This model's own keys over the parent's, with `add` and `drop` worked into the formula."""
        merged = parent.model_copy(update={key: getattr(self, key) for key in self.model_fields_set})
        if not merged.formula:
            return merged
        formula = amend(merged.formula, merged.add, merged.drop)
        return merged.model_copy(update={"formula": formula, "add": [], "drop": []})

    def is_focal(self, column: str) -> bool:
        return self.focal is None or column in self.focal or f"`{column}`" in self.focal

    @property
    def order(self) -> str | None:
        return self.diagnostics.order if self.diagnostics else None

    @property
    def role_columns(self) -> tuple[str, ...]:
        """Columns outside the formula that a row needs in order to be fitted."""
        split = (self.validation.group, self.validation.order) if self.validation else ()
        order = self.order if self.se.kind == "newey_west" else None
        roles = (self.weights, self.se.cluster, self.by.column if self.by else None, order, *split)
        return tuple(column for column in roles if column is not None)
