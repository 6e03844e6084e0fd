title: Can a penguin's sex be told from its size?
description: >
  A yes/no outcome. The column `sex` holds two words, so these are logistic regressions of the second, "male".
  The data are from Palmer Station LTER (Gorman, Williams and Fraser 2014).
data: data/penguins.csv
variables:
  body_mass: {label: body mass, unit: g, per: 100}
  bill_len: {label: bill length, unit: mm}
  bill_dep: {label: bill depth, unit: mm}
defaults:
  validate: true
models:
  mass: sex ~ body_mass + species
  bill:
    extends: mass
    add: [bill_len, bill_dep]
    predict:
      at: {species: Adelie, body_mass: 3700, bill_len: 39, bill_dep: 18.5}
comparisons:
  adding the bill: [mass, bill]
report:
  rows: penguins
