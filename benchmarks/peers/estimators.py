"""python estimators.py CSV glum|statsmodels|pyfixest|mixedlm-rs: that package's workload of estimators.R."""

import sys

import pandas as pd

data, peer = pd.read_csv(sys.argv[1], engine="pyarrow"), sys.argv[2]
x = [name for name in data if name.startswith("x")]
formula = "y ~ " + " + ".join(x)
if peer == "glum":
    from glum import GeneralizedLinearRegressor

    predictors = data.drop(columns="y").astype({"region": "category"})
    fit = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True, gradient_tol=1e-6)
    table = fit.fit(predictors, data["y"]).coef_table(predictors, data["y"], robust=False)
    estimates, errors = table["coef"], table["se"]
elif peer == "statsmodels":
    import statsmodels.formula.api as smf

    fit = smf.logit(f"{formula} + region", data).fit()
    estimates, errors = fit.params, fit.bse
elif peer == "pyfixest":
    import pyfixest

    fit = pyfixest.feols(f"{formula} | worker + firm + year", data, {"CRV1": "worker"})
    estimates, errors = fit.coef(), fit.se()
else:
    import mixedlm_rs

    fit = mixedlm_rs.mixedlm(formula, data, groups=data["school"], re_formula="~x1").fit()
    estimates, errors = dict(zip(x, fit.fe_params[1:], strict=True)), fit.bse_fe
print(errors)
print([float(estimates[name]) for name in x])
