title: The formula language
data: ../mixed.csv
defaults: {diagnostics: false}
models:
  intercept_only: y ~ 1
  no_intercept: y ~ 0 + x + z
  minus_one_inside: y ~ (x - 1) + z
  cell_means: y ~ a + b - 1
  crossed: y ~ x * z * b
  second_order: y ~ (x + z + a)^2
  removed: y ~ x * z - z
  reordered: y ~ x:z + z + x
  nested: y ~ a / x
  within: y ~ a + b %in% a
  slopes_only: y ~ a:x
  partly_nested: y ~ a + a:b
  cells_with_intercept: y ~ a:b
  cells: y ~ a:b - 1
  integer_power: y ~ k + I(k^2)
  centred_power: y ~ x + I((x - 10)^2)
  precedence: y ~ I(w^(1/2)) + I(w^1/2) + I(-z^2)
  logs: log(y) ~ log(w) + log10(net.sales) + log(x, 2) + log1p(k)
  roots: sqrt(y) ~ sqrt(w) + exp(z/10) + abs(z - 6)
  ratio_outcome: I(y/w) ~ x
  orthogonal: y ~ poly(x, 3) + z
  raw_polynomial: y ~ poly(x, 2, raw = TRUE)
  scaled: y ~ scale(x) * scale(z)
  centred: y ~ I(x - mean(x)) * b
  coded: y ~ factor(k) + x
  logical: y ~ flag * x
  condition: y ~ I(x > 9 & z < 7) + I(k %% 2)
  awkward_names: y ~ `unit price` + log(`unit price`) + net.sales
  with_offset: y ~ z + offset(1.5 * x)
  aliased: y ~ x + z + I(2 * x - z) + w
  missing_values: y ~ x + gappy
  everything_else: y ~ . - site - wt - net.sales
