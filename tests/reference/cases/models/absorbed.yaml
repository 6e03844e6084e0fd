title: Absorbed effects and two-way clusters
data: ../../firms.csv
models:
  within: {formula: log(output) ~ log(capital) + log(staff) | firm, se: classical}
  two_way: {formula: log(output) ~ log(capital) + log(staff) + adopted | firm + year, se: {cluster: firm}}
  robust: {formula: log(output) ~ log(capital) + adopted | firm + year, se: hc1}
  two_clusters: {formula: log(output) ~ log(capital) + adopted | firm + year, se: {cluster: [firm, year]}}
  crossed: {formula: log(output) ~ log(capital) + adopted | firm + industry^year, se: {cluster: industry}}
  factor: {formula: log(output) ~ log(capital) * owner | industry + year, se: {cluster: firm}}
  weighted: {formula: log(output) ~ log(capital) + adopted | firm + year, weights: w, se: {cluster: firm}}
  counts: {formula: patents ~ log(capital) + adopted | firm + year, family: poisson, se: {cluster: firm}}
  pooled: {formula: log(output) ~ log(capital) + adopted, se: {cluster: [firm, year]}}
