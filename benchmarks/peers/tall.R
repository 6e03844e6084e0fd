# Rscript tall.R CSV: three nested models with HC1 errors and their fit indices. No diagnostics, no report.
suppressMessages({library(data.table); library(fixest)})
setDTthreads(0); setFixest_nthreads(parallel::detectCores())
d <- fread(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
x <- paste0("x", 1:20)
for (terms in list(x[1:5], x, c(x, "region", "channel"))) {
  m <- feols(reformulate(terms, "y"), d, vcov = "hetero", lean = TRUE)
  print(head(coeftable(m), 2)); print(c(AIC(m), BIC(m), r2(m, "r2")))
}
cat("[", toString(coef(m)[1:21]), "]\n")
