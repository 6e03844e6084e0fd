"""The `se` key."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from mlrflow.config.base import Section, Text
from mlrflow.errors import suggest

Named = Literal["classical", "hc0", "hc1", "hc2", "hc3"]


class StandardErrors(Section):
    type: Named = Field(
        default="classical", description="An estimator that needs no options; `se: hc3` is short for this."
    )
    cluster: Text | None = Field(default=None, description="The column whose groups have correlated errors.")
    newey_west: int | None = Field(
        default=None, ge=0, le=1000, description="The lags over which errors are correlated."
    )

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.type != "classical") + (self.cluster is not None) + (self.newey_west is not None) > 1:
            raise ValueError("give only one of 'type', 'cluster' and 'newey_west'.")
        return self

    @property
    def kind(self) -> str:
        return "cluster" if self.cluster is not None else "newey_west" if self.newey_west is not None else self.type


ROBUST = StandardErrors.model_construct(type="hc3")  # this very object stands for HC3, or HC1 where that is undefined


def _named(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.lower() not in get_args(Named):
        raise ValueError(
            f"'{value}' is not one of classical, hc0, hc1, hc2, hc3, {{cluster: COLUMN}} and {{newey_west: LAGS}}."
            + suggest(value, get_args(Named))
        )
    return {"type": value.lower()}


StandardErrorsKey = Annotated[StandardErrors, BeforeValidator(_named, json_schema_input_type=Named | StandardErrors)]
