title: Few rows, and more columns than rows
data:
  rows: {path: ../../../configs/data/collinear.csv, filter: m1 > 58}
models:
  tiny: fat ~ m2 + m3
  ridge: {formula: fat ~ .^2, method: ridge, penalty: 2}
  lasso: {formula: fat ~ .^2, method: lasso, penalty: 0.3}
  components: {formula: fat ~ .^2, method: pcr, components: 2}
  latent: {formula: fat ~ .^2, method: pls, components: 3}
