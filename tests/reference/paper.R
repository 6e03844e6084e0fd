# R's answers for tests/statistics/test_paper.py. In this folder: Rscript paper.R > paper.json
library(emmeans)
penguins <- read.csv("../../configs/data/penguins.csv", stringsAsFactors = TRUE)
clinics <- read.csv("clinics.csv", stringsAsFactors = TRUE)

# Table 1. The standardized difference is Yang and Dalton's, averaged over the pairs of groups as tableone does.
used <- penguins[complete.cases(penguins[c("body_mass", "flipper_len", "species")]), ]
smd <- function(x, group) mean(combn(split(x, group), 2, function(pair) {
  pair <- lapply(pair, na.omit)
  if (is.numeric(x)) return(abs(diff(sapply(pair, mean))) / sqrt(mean(sapply(pair, var))))
  shares <- lapply(pair, function(one) c(prop.table(table(one)))[-1])
  spread <- Reduce(`+`, lapply(shares, function(p) diag(p, length(p)) - outer(p, p))) / 2
  gap <- shares[[1]] - shares[[2]]
  sqrt(drop(gap %*% solve(spread, gap)))
}))
summarize <- function(x) c(list(n = sum(!is.na(x)), missing = sum(is.na(x))), if (is.numeric(x)) {
  c(list(mean = mean(x), sd = sd(x)), setNames(as.list(quantile(x, 1:3 / 4)), c("q1", "median", "q3")))
} else list(levels = as.list(table(x))))
describe <- function(x) list(overall = summarize(x), groups = lapply(split(x, used$species), summarize), smd = smd(x, used$species))
used$year <- factor(used$year)
table1 <- lapply(used[c("flipper_len", "body_mass", "sex", "year")], describe)

# Cell means and simple contrasts, with a covariate and a third factor in the model.
rows <- function(grid, ...) as.data.frame(summary(grid, infer = TRUE, ...))
cells <- function(grid) list(means = rows(grid), contrasts = rows(contrast(grid, "revpairwise"), adjust = "none"),
  holm = rows(contrast(grid, "revpairwise"), adjust = "holm")$p.value)
factorial <- lm(body_mass ~ species * sex + flipper_len + factor(year), penguins)
logistic <- glm(I(relapse == "yes") ~ arm * setting, binomial, clinics, control = list(epsilon = 1e-14))

# Simple slopes, and the Johnson-Neyman bounds found by searching for where emmeans' p-value is 0.05.
moderated <- lm(body_mass ~ bill_dep * flipper_len + sex, penguins)
slopes <- function(at) rows(emtrends(moderated, "flipper_len", "bill_dep", at = list(flipper_len = at)))
grouped <- lm(body_mass ~ bill_len * sex, penguins)
gaps <- function(at) rows(contrast(emmeans(grouped, ~ sex | bill_len, at = list(bill_len = at)), "revpairwise"))
crossings <- function(tests, grid) {
  changes <- which(diff(tests(grid)$p.value < 0.05) != 0)
  I(sapply(changes, function(k) uniroot(function(at) tests(at)$p.value - 0.05, grid[k + 0:1], tol = 1e-11)$root))
}

crude <- lapply(c(arm = "arm", age = "age"), function(term) {
  fit <- update(logistic, paste(". ~", term), data = na.omit(clinics[c("relapse", "arm", "age", "dose")]))
  as.data.frame(coef(summary(fit))[-1, 1:2, drop = FALSE])
})

cat(jsonlite::toJSON(list(
  table1 = table1,
  factorial = cells(emmeans(factorial, ~ species | sex, weights = "proportional")),
  logistic = cells(regrid(emmeans(logistic, ~ arm | setting))),
  slopes = slopes(c(187, 201, 215)),
  slope_bounds = crossings(slopes, seq(100, 300, 2)),
  gap_bounds = crossings(gaps, seq(-100, 200, 2)),
  crude = crude
), auto_unbox = TRUE, digits = NA, pretty = TRUE), "\n", sep = "")
