"""python groups.py CSV: the work of groups.R."""

import sys

import pandas as pd
import statsmodels.formula.api as smf

data = pd.read_csv(sys.argv[1], engine="pyarrow")
formula = "y ~ " + " + ".join(f"x{j}" for j in range(1, 9))
fits = (smf.ols(formula, part).fit() for _, part in data.groupby("store"))
tables = [(f.params, f.bse, f.pvalues, f.rsquared) for f in fits]
print(tables[0][0].tolist())
