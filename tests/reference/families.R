# Writes families.expected.json: marginaleffects, glmnet and step() on clinics.csv. Run it in this folder.
library(marginaleffects)
columns <- c("relapse", "visits", "years", "cost", "arm", "age", "dose", "smoker", "setting", "weight")
rows <- na.omit(read.csv("clinics.csv", stringsAsFactors = TRUE, na.strings = c("", "NA"))[columns])
exact <- glm.control(1e-14, 200)
options(marginaleffects_numDeriv = list(method = "Richardson"))
pair <- function(table) unname(Map(c, table$estimate, table$std.error))

effects <- function(formula, family, ...) {
  fit <- glm(formula, family, rows, control = exact)
  fit <- glm(formula, family, rows, control = exact, start = coef(fit))
  list(slope = pair(avg_slopes(fit, variables = "dose", eps = 1e-4, ...)),
       means = pair(avg_predictions(fit, variables = "arm", ...)),
       contrasts = pair(avg_comparisons(fit, variables = list(arm = "reference"), ...)),
       smoking = pair(avg_comparisons(fit, variables = "smoker", ...)),
       decade = pair(avg_comparisons(fit, variables = list(age = 10), ...)))
}

x <- model.matrix(~ arm + age + dose + smoker + setting, rows)[, -1]
shrunk <- function(...) c(as.matrix(coef(glmnet::glmnet(x, ..., control = list(thresh = 1e-20)))))
chosen <- function(fit, ...) with(list(best = MASS::stepAIC(fit, trace = 0, ...)), list(terms = labels(terms(best)), aic = AIC(best)))
many <- ~ arm * smoker + age + dose + setting + years
subsets <- unlist(lapply(1:5, combn, x = c("arm", "smoker", "age", "dose", "setting"), simplify = FALSE), recursive = FALSE)
bic <- vapply(subsets, function(terms) BIC(glm(reformulate(terms, "relapse"), binomial, rows)), 0)

jsonlite::write_json(list(
  effects = list(
    moderated = effects(relapse ~ arm * dose + age + smoker, binomial),
    curved = effects(relapse ~ arm + dose + I(dose^2) + age + smoker, binomial("probit")),
    rates = effects(visits ~ arm + log(dose) + age * smoker + offset(log(years)), poisson, vcov = "HC3"),
    costs = effects(cost ~ arm + dose + age + smoker, Gamma("log"))),
  shrunk = list(
    lasso = shrunk(rows$relapse, "binomial", alpha = 1, lambda = 0.02),
    ridge = shrunk(rows$relapse, "binomial", alpha = 0, lambda = 0.1),
    rates = shrunk(rows$visits, "poisson", alpha = 0.5, lambda = 0.3, offset = log(rows$years), weights = rows$weight)),
  chosen = list(
    binomial = chosen(glm(update(many, relapse ~ .), binomial, rows)),
    gamma = chosen(glm(update(many, cost ~ .), Gamma("log"), rows)),
    negative_binomial = chosen(MASS::glm.nb(update(many, visits ~ .), rows))),
  exhaustive = list(terms = subsets[[which.min(bic)]], bic = min(bic))
), "families.expected.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
