# Rscript soil.R SOIL_RMD SOIL_CSV: renders the report, then prints the first model's coefficients.
arguments <- commandArgs(TRUE); chunks <- new.env()
rmarkdown::render(arguments[1], output_dir = tempdir(), intermediates_dir = tempdir(), params = list(data = arguments[2]),
                  envir = chunks, quiet = TRUE)
cat("\n[", toString(coef(chunks$terrain)), "]\n")
