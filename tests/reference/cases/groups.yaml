title: One model for each species
data: ../../../configs/data/penguins.csv
models:
  mass: {formula: body_mass ~ flipper_len + sex, by: species}
  mass_robust: {formula: body_mass ~ flipper_len + bill_dep, by: island, se: hc1}
