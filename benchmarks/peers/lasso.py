"""python lasso.py PARQUET: a lasso on standardized predictors, tuned on the file's folds. No validation, no report."""

import sys

import pandas as pd
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit

data = pd.read_parquet(sys.argv[1])
y, folds, x = data.pop("y").to_numpy(), data.pop("fold").to_numpy(), data.to_numpy(copy=True)
del data
means, scales = x.mean(axis=0), x.std(axis=0)
x -= means
x /= scales
fit = LassoCV(cv=PredefinedSplit(folds), eps=1e-4, precompute=True, copy_X=False).fit(x, y)
slopes = fit.coef_ / scales
print([float(fit.intercept_ - slopes @ means), *slopes.tolist()])
