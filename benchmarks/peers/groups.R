# Rscript groups.R CSV: one model per store, coefficient table and R2, the fastest idiomatic way. No report.
suppressMessages(library(data.table)); setDTthreads(0)
d <- fread(commandArgs(TRUE)[1])
f <- reformulate(paste0("x", 1:8), "y")
out <- d[, {s <- summary(lm(f, .SD)); data.table(s$coefficients, keep.rownames = TRUE)[, r2 := s$r.squared]}, by = store]
fwrite(out, tempfile())
cat("[", toString(out[store == "s0000", Estimate]), "]\n")
