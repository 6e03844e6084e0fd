"""Works out from a source's header which columns to read and to derive, and under which names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from mlrflow.config import Source, Variable
from mlrflow.data.coding import is_categorical
from mlrflow.data.extract import Request
from mlrflow.data.named_categories import texts_in
from mlrflow.data.names import Names, UnknownColumn, renamed
from mlrflow.data.readers.base import Reader
from mlrflow.data.required_columns import Field, Needs
from mlrflow.errors import ConfigError
from mlrflow.formula import Call, Expression, Name, columns_of, parse_expression, walk

ROW_NAMES = "rownames"  # as an `id`, the unnamed first column that R and pandas write
_PLAIN = Variable.model_construct()


@dataclass(frozen=True)
class Plan:
    """Blocks use the header's spelling of each name. The config's own spelling comes back at the end."""

    request: Request
    derive: tuple[tuple[str, Expression], ...]
    filter: Expression | None
    outputs: Mapping[str, str]  # from the config's spelling to the header's, in the header's order
    variables: Mapping[str, Variable]
    numeric: frozenset[str]
    keys: frozenset[str]
    scoring: bool
    ordered: frozenset[str]
    expressions: tuple[Expression, ...]  # of the formulas
    recoded: frozenset[str]  # the columns that an ifelse() tests, which so deals with their odd values itself

    def variable(self, name: str) -> Variable:
        return self.variables.get(name, _PLAIN)


def make_plan(
    reader: Reader, source: Source, variables: Mapping[str, Variable], needs: Needs, clock: str | None, zone: str
) -> Plan:
    sources = renamed(reader.names, source.rename, reader.label)
    own = known = Names(sources, reader.label)
    derive = []
    for name, text in source.derive.items():
        derive.append((name, _resolved(parse_expression(text), known, f" to derive '{name}' from")))
        known = Names([*sources, *(derived for derived, _ in derive)], reader.label)
    condition = _resolved(parse_expression(source.filter), known, " to filter on") if source.filter else None

    asked = {
        name: known.require(name)
        for name in (*needs.columns, *needs.numeric, *needs.keys, *needs.ordered, *needs.outcomes)
    }
    left_out = {known.require(name) for name in needs.excluded} | set(asked.values())
    header = list(dict.fromkeys([*sources, *source.derive]))
    spelled = {found: name for name in variables if (found := known.find(name))}
    spelled |= {name: name for name in variables if known.find(name) == name}
    if needs.everything:
        asked |= {spelled.get(name, name): name for name in header if name not in left_out}
    position = {name: index for index, name in enumerate(header)}
    outputs = dict(sorted(asked.items(), key=lambda item: position[item[1]]))

    steps, used = _pruned(derive, {*outputs.values(), *(columns_of(condition) if condition else ())})
    unnamed_id = source.id == ROW_NAMES and not own.find(ROW_NAMES) and not reader.names[0]
    row_id = ROW_NAMES if unnamed_id else own.require(source.id, " for `id`") if source.id else None
    clock = own.require(clock, " for `period.column`") if clock else None
    derived = {name for name, _ in steps}
    declared = {found: variables[name] for found, name in spelled.items()}
    numeric = frozenset(asked[name] for name in needs.numeric)
    keys = frozenset(asked[name] for name in needs.keys) | ({row_id} - used if row_id else set())
    expressions = [*(expression for _, expression in steps), *filter(None, [condition])]
    case_matters = {*outputs.values()} - derived | {name for tree in expressions for name in _case_sensitive(tree)}

    outcomes = {asked[name] for name in needs.outcomes} - numeric - derived
    ordered = frozenset(asked[name] for name in needs.ordered)

    fields, stored = [], Names(reader.names, reader.label)
    for name in (name for name in sources if name in used or name in (row_id, clock)):
        variable = declared.get(name, _PLAIN)
        if name in derived:  # `variables` describes the column that replaces this one
            variable = Variable.model_construct(missing=variable.missing, date_format=variable.date_format)
        kind = "date" if name == clock else _type(variable, name in numeric and name not in derived)
        field = _field(name, stored.only(sources[name]), variable, source, reader)
        field = replace(field, type=kind, key=name in keys, any_case=name not in case_matters, zone=zone)
        if name in outcomes and kind is None and (field.order is None or field.value_labels):
            field = replace(field, type="numeric", may_be_words=True)
        fields.append(replace(field, ordered=name in ordered & keys and name not in derived))
    fields = _with_decimal_mark(fields, source, reader)
    if unnamed_id:
        fields.append(replace(_field(ROW_NAMES, "", _PLAIN, source, reader), key=True, any_case=True))
    for name in numeric:
        if is_categorical(declared.get(name, _PLAIN)):
            raise ConfigError(f"column '{name}' must be numbers for this model, but `variables` makes it categorical.")
    checked = contracts(declared, [field.name for field in fields if field.name not in derived], needs.scoring)
    if reader.layout and source.skip_footer != 0:
        named = texts_in(condition) if condition else []
        new_names = {old: new for new, old in sources.items()}
        for stored_as, pattern in reader.layout.summary_patterns().items():
            allowed = (*named, *(declared.get(new_names.get(stored_as, ""), _PLAIN).levels or ()))
            field = Field(f"\0{stored_as}", stored_as, _PLAIN, "categorical", key=True, any_case=True, missing=allowed)
            fields.append(replace(field, summary_pattern=pattern))
    request = Request(tuple(fields), checked, row_id, clock)
    formulas = tuple(_resolved(tree, known, "") for tree in needs.expressions)
    tests = [
        node.children[0]
        for tree in (*expressions, *formulas)
        for node in walk(tree)
        if isinstance(node, Call) and node.function == "ifelse"
    ]
    recoded = frozenset(columns_of(*tests))
    return Plan(
        request, tuple(steps), condition, outputs, declared, numeric, keys, needs.scoring, ordered, formulas, recoded
    )


def _with_decimal_mark(fields: list[Field], source: Source, reader: Reader) -> list[Field]:
    """A column such as 1.234 or 1,234 follows the other columns of numbers that are in use, and no others."""
    mark = source.decimal or (
        reader.layout.decimal_mark(
            {field.source for field in fields if field.type == "numeric" or not (field.type or field.key)}
        )
        if reader.layout
        else None
    )
    doubt_points = mark == "," if mark else reader.doubt_points
    if mark == "," and not source.decimal and reader.layout and reader.layout.delimiter == ",":
        mark = None  # between commas, "1,3" may as well be a list
    return [replace(field, decimal=mark, doubt_points=doubt_points) for field in fields]


def _pruned(derive: list[tuple[str, Expression]], used: set[str]) -> tuple[list[tuple[str, Expression]], set[str]]:
    """The derivations that lead to a used column, and the source's columns that are then needed."""
    steps: list[tuple[str, Expression]] = []
    for name, expression in reversed(derive):
        if name in used:
            steps.insert(0, (name, expression))
            used = (used - {name}) | set(columns_of(expression))
    return steps, used


def _type(variable: Variable, numeric: bool) -> str | None:
    declared = "categorical" if is_categorical(variable) else variable.type
    return "numeric" if (numeric and declared != "logical") or (variable.range and not declared) else declared


def _field(name: str, stored_as: str, variable: Variable, source: Source, reader: Reader) -> Field:
    """How a column's cells are spelled, by the config and else by the look of its file."""
    order, labels = reader.order(stored_as), reader.value_labels(stored_as)
    usual = () if "NA" in (*(variable.levels or ()), *(order or ())) else ("NA",)
    missing = ("", *(usual if source.missing is None else source.missing), *(variable.missing or ()))
    is_eurostat = bool(reader.layout and re.search(r"(?i)\w\\(time|geo)", reader.names[0]))
    missing += (":",) * is_eurostat
    return Field(
        name,
        stored_as,
        variable,
        missing=tuple(code.strip() for code in missing),
        missing_declared=source.missing is not None or bool(variable.missing or variable.levels),
        marks=(source.decimal,) if source.decimal else (".", ","),
        date_format=variable.date_format or source.date_format,
        earliest_year=source.earliest_year,
        flagged=bool(reader.layout) and ":" in missing,
        typed=reader.typed(stored_as),
        order=order,
        value_labels=tuple(labels.items()),
    )


def contracts(variables: Mapping[str, Variable], names: list[str], scoring: bool) -> dict[str, Variable]:
    """Those of the named columns that have a range or levels to check."""
    found = {name: variables[name] for name in names if name in variables}
    if scoring:
        found = {name: Variable.model_construct(range=variable.range) for name, variable in found.items()}
    return {name: variable for name, variable in found.items() if variable.range or variable.levels}


def check_variables(variables: Sequence[str], header: Sequence[str]) -> None:
    """Every entry under `variables` describes some column."""
    known = Names(header, "the data")
    for name in variables:
        try:
            known.require(name, ", which `variables` describes")
        except UnknownColumn as error:
            raise ConfigError(str(error)) from None


def _resolved(node: Expression, known: Names, purpose: str) -> Expression:
    if isinstance(node, Name):
        return Name(known.require(node.name, purpose))
    if not isinstance(node, Call):
        return node
    arguments = tuple(_resolved(child, known, purpose) for child in node.arguments)
    return Call(
        node.function, arguments, tuple((key, _resolved(child, known, purpose)) for key, child in node.keywords)
    )


def _case_sensitive(node: Expression) -> Iterator[str]:
    if isinstance(node, Name):
        yield node.name
    elif isinstance(node, Call) and node.function not in ("tolower", "toupper", "is.na"):
        for child in node.children:
            yield from _case_sensitive(child)
