title: Penguin body mass
data: ../../../configs/data/penguins.csv
models:
  bill: body_mass ~ bill_len
  flipper: body_mass ~ flipper_len
  both:
    formula: body_mass ~ bill_len + flipper_len
    predict:
      at:
        - {bill_len: 40, flipper_len: 190}
        - {bill_len: 40, flipper_len: 191}
  all: body_mass ~ bill_len + flipper_len + bill_dep + sex
  moderated:
    formula: body_mass ~ flipper_len * species + sex * species
    predict:
      at:
        - {flipper_len: 215, species: Gentoo, sex: male}
comparisons:
  zero_order: [bill, flipper, both]
  unequal_rows: [all, both]
