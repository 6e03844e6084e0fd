"""Simulates staff_survey.csv and offices.csv: python configs/data/make_staff_survey.py"""

from pathlib import Path

import numpy as np
import pandas as pd

ANSWERS = np.array(["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"])
draw, n = np.random.default_rng(7), 300
remote = draw.integers(0, 5, 30)
office, age, trust = draw.integers(0, 30, n), draw.integers(20, 65, n), draw.normal(size=n)


def item(sign: int) -> np.ndarray:
    answers = ANSWERS[np.clip(np.rint(2.2 + sign * 0.8 * trust + draw.normal(0, 0.75, n)), 0, 4).astype(int)]
    return np.where(draw.random(n) < 0.04, "Don't know", answers)


staff = {
    "office": office + 101,
    "sex": draw.integers(1, 3, n),
    "age": age,
    **{f"q_{number}": item(sign) for number, sign in enumerate([1, 1, -1, 1], 1)},
    "satisfaction": np.rint(55 + 8 * trust + 2 * remote[office] + 0.1 * age + draw.normal(0, 9, n)).astype(int),
}
pd.DataFrame(staff).to_csv(Path(__file__).with_name("staff_survey.csv"), index=False)
offices = {"office": np.arange(101, 131), "remote_days": remote}
pd.DataFrame(offices).to_csv(Path(__file__).with_name("offices.csv"), index=False)
