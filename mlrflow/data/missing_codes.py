"""Numbers that may stand for a missing answer, such as -9999, or 98 on a scale of 1 to 5."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from mlrflow.columns import is_non_response, level_name
from mlrflow.data import contract
from mlrflow.data.plan import Plan
from mlrflow.data.profile import Profile
from mlrflow.data.required_columns import Field
from mlrflow.data.table import Partition
from mlrflow.errors import listing

_FAR_CODE = re.compile(r"-?(9+[5-9]|66+|77+|88+)")
_LONGEST_SCALE = 10


def check_codes(partitions: Sequence[Partition], profiles: Mapping[str, Profile], plan: Plan) -> Iterator[str]:
    """Stops at a code that can hardly be a value, and gives a caution for one that may be."""
    for field in () if plan.scoring or plan.is_computed else plan.request.fields:
        found = profiles.get(field.name)
        if not found or found.kind != "number" or field.key or field.variable.range or field.type == "categorical":
            continue
        is_recoded = field.name in plan.recoded
        for code, reason in _certain(field, found, is_recoded):
            complaint = (
                f"{reason}. If it means missing, add it to `missing`: [NA, {level_name(code)}]. "
                "If it is real, give the column a `range` under `variables`."
            )
            for block in (partition.load() for partition in partitions):
                contract.refuse(block, field.name, block.columns[field.name].values == code, complaint)
        if found.tally and not is_recoded and (codes := _possible(found.tally)):
            rest, rows = found.tally.keys() - codes, sum(found.tally[code] for code in codes)
            yield (
                f"Column '{field.name}' has {listing(codes)} in {rows:,} of its rows, "
                f"apart from its other values ({min(rest)} to {max(rest)}). A code for no answer would distort the "
                "estimates: add it to `missing`, or give the column a `range` if it is real."
            )


def non_responses(name: str, levels: Sequence[str]) -> Iterator[str]:
    """A caution for labels such as "Refused" among a column's categories."""
    if found := [f"'{level}'" for level in levels if is_non_response(level)]:
        yield f"Column '{name}' counts {listing(found)} as an answer. To leave those rows out, add it to `missing`."


def _certain(field: Field, found: Profile, is_recoded: bool) -> Iterator[tuple[float, str]]:
    labels = dict(field.value_labels)

    def outside(code: float, low: float, high: float) -> tuple[float, str]:
        named = f"labelled '{labels[code]}' and " if code in labels else ""
        return code, f"{named}far outside its other values ({level_name(low)} to {level_name(high)})"

    if not is_recoded:
        for code, label in labels.items():
            if found.moments.min <= code <= found.moments.max and is_non_response(label):
                yield code, f"which is labelled '{label}'"
    if sentinel := found.sentinel:
        yield outside(sentinel, found.ordinary.min, found.ordinary.max)
    if is_recoded:
        return
    far = sorted(value for value in found.tally or () if _FAR_CODE.fullmatch(str(value)))
    if far and found.tally and (rest := found.tally.keys() - far):
        is_scale = len(rest) > 1 and max(map(abs, rest)) <= _LONGEST_SCALE
        yield from (outside(code, min(rest), max(rest)) for code in far if is_scale)
    for code in labels.keys() & {found.moments.min, found.moments.max}:  # in whatever language
        if len(labels) < 5 and (code < 0 or _FAR_CODE.fullmatch(level_name(code))) and found.tally:
            rest = found.tally.keys() - labels.keys()
            if rest and (code < 0 <= min(rest) or code > max(rest) + _LONGEST_SCALE):
                yield outside(code, min(rest), max(rest))


def _possible(tally: Counter[int]) -> list[int]:
    """7, 8 or 9 beyond the end of a short scale, and small negative numbers beside positive ones."""
    positive = sorted(value for value in tally if value >= 0)
    scale = [value for index, value in enumerate(positive) if value == positive[0] + index]
    beyond, negative = positive[len(scale) :], sorted(value for value in tally if value < 0)
    codes: list[int] = []
    if len(scale) > 1 and scale[0] <= 1 and beyond and set(beyond) <= {7, 8, 9}:
        gap, rows = beyond[0] - scale[-1], sum(tally[value] for value in beyond)
        is_rating = scale[0] == 1  # the long tail of a count is real
        if (gap > 2 and (is_rating or rows > 2)) or (beyond == [9] and is_rating and rows > 2):
            codes += beyond
    if len(positive) > 1 and negative and negative[0] >= -9 and -negative[0] != positive[-1]:
        gap = positive[0] - negative[-1]
        codes += negative if gap > (1 if scale[0] <= 1 and positive[-1] <= _LONGEST_SCALE else _LONGEST_SCALE) else []
    return sorted(codes) if 4 * sum(tally[code] for code in codes) <= tally.total() else []
