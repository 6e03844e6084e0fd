"""The `data` and `variables` sections."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mlrflow.config.base import ExpressionText, Section, Text, Texts

Format = Literal["csv", "excel", "parquet", "feather", "jsonl", "spss", "stata", "sas"]


class Expect(Section):
    min_rows: int | None = Field(default=None, ge=0, description="The fewest rows allowed after the filter.")
    max_rows: int | None = Field(default=None, ge=0, description="The most rows allowed after the filter.")
    max_missing: float | None = Field(
        default=None, ge=0, le=1, description="The largest share of missing values allowed in any column that is used."
    )
    fresh_within: str | None = Field(
        default=None,
        pattern=r"^\d+ ?(hour|day|week)s?$",
        description="The greatest age of the newest date in the period's column, such as `3 days`.",
    )


class Source(Section):
    path: Text | None = Field(default=None, description="A file, glob or folder of parts, relative to the config.")
    url: str | None = Field(default=None, description="An http or https address of a file.")
    sha256: str | None = Field(
        default=None,
        pattern=r"^[0-9a-fA-F]{64}$",
        description="The file's hash. A verified download is kept for offline runs.",
    )
    database: str | None = Field(default=None, description="A SQLAlchemy URL, or the path of a SQLite file.")
    table: str | None = Field(default=None, description="The database table to read, as `name` or `schema.name`.")
    query: str | None = Field(default=None, description="A SQL query. `:name` binds a parameter.")
    query_file: str | None = Field(default=None, description="A file that holds the query.")
    snapshot: bool = Field(default=False, description="Keep a database or URL extract with the outputs, for `verify`.")
    format: Format | None = Field(default=None, description="The file's format, where its name does not tell.")
    sheet: Text | None = Field(default=None, description="The workbook sheet, by name or by number from 1.")
    skip_rows: int | None = Field(default=None, ge=0, description="Lines above the header. Found automatically.")
    header_rows: int | None = Field(
        default=None, ge=1, le=50, description="Rows in the header, such as 3 for Qualtrics. The first has the names."
    )
    skip_footer: int | None = Field(
        default=None,
        ge=0,
        description="Lines below the table. Found automatically. With 0, a row labelled Total or Mean is data too.",
    )
    delimiter: str | None = Field(
        default=None, description="One character, `tab` or `whitespace`. Found automatically."
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark. Found automatically.")
    encoding: str | None = Field(default=None, description="The text encoding, if it is not UTF-8.")
    date_format: str | None = Field(default=None, description="How dates are spelled, such as `%d/%m/%Y`.")
    earliest_year: int | None = Field(
        default=None,
        ge=1000,
        le=2900,
        description="Two-digit years fall in the hundred years that begin with this one.",
    )
    missing: Texts | None = Field(
        default=None, description="The values that mean missing. By default, empty cells and `NA`."
    )
    id: Text | None = Field(
        default=None,
        description=(
            "A column of unique values that names rows in messages and plots. `rownames` takes R's unnamed first"
            " column."
        ),
    )
    rename: dict[str, Text] = Field(default={}, description="New names for columns, as `old: new`.")
    derive: dict[str, ExpressionText] = Field(default={}, description="New columns, each from an expression.")
    filter: ExpressionText | None = Field(
        default=None, description="Only the rows where this expression is true are kept."
    )
    expect: Expect = Field(
        default=Expect.model_construct(), description="What the data must satisfy for the run to go on."
    )

    @model_validator(mode="after")
    def _is_one_source(self) -> Self:
        if sum(place is not None for place in (self.path, self.url, self.database)) > 1:
            raise ValueError("give only one of 'path', 'url' and 'database'.")
        if sum(part is not None for part in (self.table, self.query, self.query_file)) != (self.database is not None):
            raise ValueError("'database' goes with exactly one of 'table', 'query' and 'query_file'.")
        return self


class Variable(Section):
    label: Text | None = Field(default=None, description="The name that sentences, tables and figures use.")
    unit: Text | None = Field(default=None, description="The unit of measurement.")
    per: float | None = Field(
        default=None, gt=0, description="The step that sentences speak of, such as 100 for 100 mm."
    )
    type: Literal["numeric", "categorical", "logical", "date"] | None = Field(
        default=None, description="The column's type, where its values do not tell."
    )
    date_format: str | None = Field(
        default=None, description="How this column's dates or times are spelled, such as `%b-%y` or `%M:%S`."
    )
    range: Annotated[list[float | None], Field(min_length=2, max_length=2)] | None = Field(
        default=None, description="The lowest and highest values allowed; `null` leaves one side open."
    )
    levels: Texts | None = Field(
        default=None, description="Every category allowed, in order. The first is the reference."
    )
    reference: Text | None = Field(default=None, description="The category that the others are compared with.")
    missing: Texts | None = Field(default=None, description="Further values that mean missing in this column.")
    reliability: float | None = Field(
        default=None, gt=0, le=1, description="The share of this predictor's variance that is not measurement error."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        low, high = self.range or (None, None)
        if low is not None and high is not None and low > high:
            raise ValueError("'range' is [lowest, highest].")
        if self.levels and len(set(self.levels)) < len(self.levels):
            raise ValueError("'levels' repeats a level.")
        if self.levels and self.reference is not None and self.reference not in self.levels:
            raise ValueError(f"the reference '{self.reference}' is not among 'levels'.")
        if self.type in ("numeric", "date") and (self.levels or self.reference is not None):
            raise ValueError(f"a {self.type} variable has no 'levels' or 'reference'.")
        return self
