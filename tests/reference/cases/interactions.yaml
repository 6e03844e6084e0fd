title: Every step on harder designs
data: ../mixed.csv
variables:
  b: {reference: q}
models:
  three_way: y ~ x * a * b
  two_factors: y ~ a * b + z
  slopes_within: y ~ a / x + z
  no_main_effect: y ~ x + x:z + w
  curved_by_level: y ~ poly(x, 2) * b + log(w)
  product: y ~ I(x * z) + x + I(z^2)
  shared_slope: y ~ a:x + x:b
  shared_factor: y ~ a + a:b + a:x + a:b:x
  logical: y ~ flag * z + x
  saturated: y ~ a * b
  sawtooth: y ~ I(x %% 3) + z
  logged: log(y) ~ sqrt(w) + a + gappy
  weighted: {formula: y ~ x * a + z, weights: wt}
  weighted_plain: {formula: y ~ x + z, weights: wt}
  weighted_clusters: {formula: y ~ x + z + b, weights: wt, se: {cluster: site}}
  weighted_serial: {formula: y ~ x + z, weights: wt, se: {newey_west: 2}}
  robust_small: {formula: y ~ x, se: hc2}
  robust_large: {formula: y ~ x + z + a, se: hc2}
  by_clusters: {formula: y ~ x + z, by: b, se: {cluster: site}}
  by_serial: {formula: y ~ x + a, by: b, se: {newey_west: 2}}
  by_weights: {formula: y ~ x + z, by: a, weights: wt, se: hc3}
comparisons:
  robust: [robust_small, robust_large]
  weighted: [weighted_plain, weighted]
