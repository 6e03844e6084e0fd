title: Remedies for collinearity
data: ../../../configs/data/collinear.csv
models:
  ols: fat ~ .
  ridge: {formula: fat ~ ., method: ridge, penalty: 0.8}
  lasso: {formula: fat ~ ., method: lasso, penalty: 0.2}
  elastic: {formula: fat ~ ., method: elastic_net, penalty: 0.3, mixture: 0.4}
  components: {formula: fat ~ ., method: pcr, components: 3}
  latent: {formula: fat ~ ., method: pls, components: 2}
  backward: {formula: fat ~ ., select: {search: backward, criterion: aic}}
  best: {formula: fat ~ ., select: {search: exhaustive, criterion: bic}}
