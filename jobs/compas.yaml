# Two-year recidivism against equalized odds by race, on COMPAS (Angwin, Larson, Mattu and Kirchner, 2016, ProPublica).
# Put compas-scores-two-years.csv into data/compas as compas.csv beside this file, or --set its path.
name: compas
problem:
  factory: table
  args:
    path: data/compas/compas.csv
    features: [age, sex, priors_count, c_charge_degree, juv_fel_count, juv_misd_count, juv_other_count]
    missing: [Asian, Native American]   # too few to measure
    objectives:
      error: {kind: binary, target: two_year_recid}
      gap: {kind: equalized-odds, target: two_year_recid, group: race}
rays: 12
