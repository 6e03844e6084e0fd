title: Six remedies for collinearity
description: >
  Body fat from nine measurements that overlap heavily (simulated data). Least squares is compared with each remedy
  on the same folds. Run it with `--set goal=explain` to judge by stable coefficients instead.
params: {goal: predict}
goal: ${goal}
data: data/collinear.csv

defaults: {formula: fat ~ ., validate: true}
models:
  ols: {}
  selection: {select: {search: exhaustive, criterion: bic}}
  ridge: {method: ridge}
  lasso: {method: lasso}
  elastic_net: {method: elastic_net, mixture: 0.5}
  pcr: {method: pcr}
  pls: {method: pls}

comparisons:
  remedies: [ols, selection, ridge, lasso, elastic_net, pcr, pls]
