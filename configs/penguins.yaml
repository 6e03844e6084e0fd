title: Penguin body mass
description: >
  What goes with a heavier penguin? Data: Palmer Station LTER (Gorman, Williams and Fraser 2014), CC0.
data: data/penguins.csv

variables:
  body_mass: {label: body mass, unit: g}
  flipper_len: {label: flipper length, unit: mm}
  bill_len: {label: bill length, unit: mm}
  bill_dep: {label: bill depth, unit: mm}
  sex: {label: sex}
  species: {label: species}

models:
  size: body_mass ~ flipper_len + bill_len + bill_dep + sex
  species:
    extends: size
    add: [species]
    importance: {bootstrap: 1000}
    predict:
      at:
        - {flipper_len: 215, bill_len: 48, bill_dep: 15, sex: male, species: Gentoo}

comparisons:
  adding_species: [size, species]
