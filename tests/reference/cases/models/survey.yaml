title: A stratified cluster sample, and a domain that misses some clusters
data:
  patients:
    path: ../../clinics.csv
    filter: age >= 45 & !(clinic %in% c("c03", "c20", "c21"))
models:
  weights_only: {formula: score ~ dose + arm, survey: {weights: weight}}
  clusters: {formula: score ~ dose + arm, survey: {weights: weight, cluster: clinic}}
  strata: {formula: score ~ dose + arm + smoker, survey: {weights: weight, strata: district, cluster: clinic}}
  finite:
    formula: score ~ dose + arm + smoker
    survey: {weights: weight, strata: district, cluster: clinic, fpc: clinics_in_district}
  logistic:
    formula: relapse ~ dose + arm + smoker
    family: binomial
    survey: {weights: weight, strata: district, cluster: clinic}
