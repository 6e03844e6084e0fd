"""Simulates sales.sqlite: a year of monthly sales for 30 imaginary stores in each of four regions.

One slope changes: from September, advertising in the South returns a third of what it did. Discounts deepen in November
and December, so sales then move although the relationship does not.
"""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

REGIONS = {"East": (60, 3.0), "North": (45, 2.0), "South": (70, 3.5), "West": (55, 2.5)}  # base, and return on ads
STORES = 30


def simulate() -> list[tuple[object, ...]]:
    draw = random.Random(1)
    stores = [
        (region, f"{region[0]}{n:02}", draw.randint(200, 900)) for region in REGIONS for n in range(1, STORES + 1)
    ]
    rows: list[tuple[object, ...]] = []
    for month in range(1, 13):
        for region, store, area in stores:
            base, return_on_ads = REGIONS[region]
            return_on_ads /= 3 if region == "South" and month >= 9 else 1
            advertising = round(draw.uniform(2, 14), 1)
            discount = round(draw.uniform(0, 12) + (6 if month >= 11 else 0), 1)
            revenue = base + return_on_ads * advertising + 1.4 * discount + 0.08 * area + draw.gauss(0, 7)
            rows.append((f"2025-{month:02}-01", region, store, area, advertising, discount, round(revenue, 1)))
    return rows


if __name__ == "__main__":
    path = Path(__file__).with_name("sales.sqlite")
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            "CREATE TABLE sales (month TEXT, region TEXT, store TEXT, floor_area INTEGER,"
            " advertising REAL, discount REAL, revenue REAL)"
        )
        database.executemany("INSERT INTO sales VALUES (?, ?, ?, ?, ?, ?, ?)", simulate())
