# Its outputs are samples of format 1, on simulated data. To write them anew:
#   mlrflow run tests/commands/format_1 --period 2020-01..2020-02
data: months.csv
period: {every: month, column: day, default: latest}
models:
  line: y ~ x + z
checks:
  - require: n > 10
report: {formats: [markdown], illustrated_models: 0}
