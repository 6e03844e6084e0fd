# Rscript lasso.R PARQUET: the work of lasso.py.
d <- as.data.frame(arrow::read_parquet(commandArgs(TRUE)[1]))
fit <- glmnet::cv.glmnet(as.matrix(d[startsWith(names(d), "x")]), d$y, foldid = d$fold)
cat("[", toString(as.numeric(coef(fit, s = "lambda.min"))), "]\n")
