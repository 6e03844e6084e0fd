"""`python -m mlrflow`."""

from mlrflow.cli import main

main(prog_name="mlrflow")
