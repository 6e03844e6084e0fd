title: Yes/no outcomes, counts and costs
data: ../../clinics.csv
models:
  crude: {formula: relapse ~ arm, family: binomial}
  logistic:
    formula: relapse ~ arm + age + dose + smoker
    family: binomial
    predict:
      at:
        - {arm: high, age: 60, dose: 2, smoker: 1}
  moderated: {formula: relapse ~ arm * smoker + age + dose, family: binomial}
  probit: {formula: relapse ~ arm + age + dose, family: binomial, link: probit}
  cloglog: {formula: relapse ~ arm + log(dose), family: binomial, link: cloglog}
  robust: {formula: relapse ~ arm + age + dose, family: binomial, se: hc3}
  clustered: {formula: relapse ~ arm + age + setting, family: binomial, se: {cluster: clinic}}
  firth: {formula: relapse ~ arm + age + smoker, family: binomial, method: firth}
  share: {formula: "cbind(taken, prescribed - taken) ~ arm + dose", family: binomial}
  poisson:
    formula: visits ~ arm + age + smoker + offset(log(years))
    family: poisson
    se: classical
    predict:
      at:
        - {arm: low, age: 40, smoker: 0, years: 2}
  poisson_robust: {formula: visits ~ arm + age + offset(log(years)), family: poisson, se: hc1}
  quasi: {formula: visits ~ arm + age + smoker + offset(log(years)), family: quasipoisson}
  negative: {formula: visits ~ arm + age + smoker + offset(log(years)), family: negative_binomial}
  gamma: {formula: cost ~ arm + age + smoker, family: gamma}
comparisons:
  adjusting: [crude, logistic, moderated]
