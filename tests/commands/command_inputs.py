"""Small configs and simulated data for the commands' tests."""

from datetime import date

import numpy as np

FIT_ONLY = "defaults: {diagnostics: false, anova: false, effects: false, importance: false, sensitivity: false}\n"
QUICK = FIT_ONLY + "report: {formats: [markdown], illustrated_models: 0}\n"
B = "x,y\n1,2\n2,4\n3,5\n4,4\n5,5\n6,7\n"  # the slope is 13.5 / 17.5
LINE = QUICK + "data: b.csv\nmodels: {line: y ~ x}\n"
MONTHLY = QUICK + "data: months.csv\nperiod: {every: month, column: day}\nmodels: {line: y ~ x + z}\n"


def months(slopes: list[float | None], rows: int = 40, year: int = 2020, seed: int = 0) -> str:
    """A month for each slope of x, with no rows where it is None. The noise grows with x."""
    draw, lines = np.random.default_rng(seed), ["day,x,z,y"]
    for month, slope in enumerate(slopes):
        for x, z, noise in draw.normal(size=(0 if slope is None else rows, 3)):
            day = date(year + month // 12, month % 12 + 1, 15)
            lines.append(f"{day},{x:.4f},{z:.4f},{1 + slope * x - z + noise * (1 + abs(x) / 2):.4f}")
    return "\n".join(lines) + "\n"
