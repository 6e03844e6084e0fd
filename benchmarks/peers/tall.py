"""python tall.py CSV statsmodels|pyfixest: the work of tall.R."""

import sys

import pandas as pd

data = pd.read_csv(sys.argv[1], engine="pyarrow")
x = [f"x{j}" for j in range(1, 21)]
for terms in (x[:5], x, [*x, "region", "channel"]):
    formula = "y ~ " + " + ".join(terms)
    if sys.argv[2] == "statsmodels":
        import statsmodels.formula.api as smf

        fit = smf.ols(formula, data).fit(cov_type="HC1")
        print(fit.params[:2], fit.bse[:2], fit.aic, fit.bic, fit.rsquared)
        estimates = fit.params
    else:
        import pyfixest

        fit = pyfixest.feols(formula, data, vcov="HC1", lean=True, copy_data=False, store_data=False)
        print(fit.tidy().head(2))
        estimates = fit.coef()
    del fit
print([float(estimates[name]) for name in ["Intercept", *x]])
