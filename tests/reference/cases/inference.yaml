title: Weights and standard errors
data:
  rows:
    path: ../mixed.csv
    derive: {spread: "ifelse(x > z, x - z, 0)"}
    filter: w > 1.5 & !(k == 4 & b == "p")
variables:
  a: {reference: cherry}
  k: {type: categorical}
models:
  classical: y ~ x + spread + k + a * b
  curved:
    formula: y ~ poly(x, 2) + log(w) + scale(z)
    predict:
      at:
        - {x: 12, w: 3, z: 5}
  weighted: {formula: y ~ x + z + a, weights: wt}
  weighted_hc3: {formula: y ~ x + z + a, weights: wt, se: hc3}
  hc0: {formula: y ~ x + z + a, se: hc0}
  hc1: {formula: y ~ x + z + a, se: hc1}
  hc2: {formula: y ~ x + z + a, se: hc2}
  hc3: {formula: y ~ x * b + z, se: hc3}
  clustered: {formula: y ~ x + gappy + a, se: {cluster: site}}
  serial: {formula: y ~ x + z, se: {newey_west: 3}}
