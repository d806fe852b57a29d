# Quality and alcohol, on UCI Wine Quality (Cortez et al., 2009).
# Put both CSV files into data/wine beside this file, or --set their paths.
name: wine
problem:
  factory: table
  args:
    path: [data/wine/winequality-red.csv, data/wine/winequality-white.csv]
    objectives:
      quality: {kind: regression, target: quality}
      alcohol: {kind: regression, target: alcohol}
rays: 6
