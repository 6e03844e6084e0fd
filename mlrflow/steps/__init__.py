"""The statistics: one module or package for each step. `pipeline` lists those of a model, and runs them."""
