title: Singular, nested and crossed random parts
data: ../../clinics.csv
models:
  nested_slopes: score ~ dose + arm + (dose | district / clinic)
  nested_and_crossed: score ~ dose + arm + setting + (1 | district / clinic) + (1 | rater)
  two_slopes: score ~ dose + setting + (smoker + dose | clinic)
  no_intercept: score ~ dose + age + (0 + dose | clinic) + (1 | district)
  between_groups: score ~ dose + district + (1 | clinic)
  one_term: score ~ district + (1 | clinic)
  singular: years ~ age + arm + (1 | rater)
