"""A few seeded runs of each scenario in calibration.py, which gives the full table."""

import numpy as np
import pytest
from calibration import SCENARIOS, observe
from scipy import stats

RUNS = 8


@pytest.mark.parametrize("name", SCENARIOS)
def test_no_share_is_far_from_its_bound(name):
    scenario, random = SCENARIOS[name], np.random.default_rng(1)
    false, true, cautions = np.sum([observe(scenario, random) for _ in range(RUNS)], axis=0)
    assert false <= stats.binom.isf(0.005, RUNS, scenario.false_yes)
    assert true >= stats.binom.ppf(0.005, RUNS, scenario.true_yes) or not scenario.true_yes
    assert cautions <= stats.binom.isf(0.005, RUNS, scenario.cautions)
