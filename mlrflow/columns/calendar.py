"""The parts of a date, as R's lubridate gives them."""

import numpy as np

from mlrflow.columns.block import Array, Column
from mlrflow.columns.coercion import Misuse, dates

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def year(column: Column) -> Column:
    return Column("number", 1970 + months_since_1970(_days(column)) // 12)


def quarter(column: Column) -> Column:
    return Column("number", 1 + months_since_1970(_days(column)) % 12 // 3)


def month(column: Column) -> Column:
    return Column("number", 1 + months_since_1970(_days(column)) % 12)


def week(column: Column) -> Column:
    """Week 1 is 1 to 7 January, whatever their weekdays."""
    return Column("number", 1 + _days_into("Y", _days(column)) // 7)


def day(column: Column) -> Column:
    return Column("number", 1 + _days_into("M", _days(column)))


def wday(column: Column, label: bool = False, week_start: float = 7) -> Column:
    if week_start not in range(1, 8):
        raise Misuse("'week_start' runs from 1, for Monday, to 7.")
    place = (_days(column) + 4 - week_start) % 7  # 1 January 1970 was a Thursday
    if not label:
        return Column("number", 1 + place)
    first = int(week_start) - 1
    return Column("category", np.nan_to_num(place, nan=-1).astype(np.int32), _WEEKDAYS[first:] + _WEEKDAYS[:first])


def months_since_1970(days: Array) -> Array:
    return np.where(np.isnan(days), np.nan, _as_days(days).astype("datetime64[M]").astype(float))


def _days(column: Column) -> Array:
    if column.kind not in ("date", "category") and not column.missing.all():
        raise Misuse("it needs dates.")
    return np.floor(dates(column).values)


def _as_days(days: Array) -> Array:
    return np.floor(np.nan_to_num(days)).astype("datetime64[D]")


def _days_into(unit: str, days: Array) -> Array:
    return days - _as_days(days).astype(f"datetime64[{unit}]").astype("datetime64[D]").astype(float)
