# Casual and registered riders per hour, on UCI Bike Sharing (Fanaee-T and Gama, 2013).
# Put hour.csv into data/bike beside this file, or --set its path.
name: bike
problem:
  factory: table
  args:
    path: data/bike/hour.csv
    ignore: [instant, cnt]   # a row number, and the sum of both targets
    categorical: [season, mnth, hr, weekday, weathersit]
    objectives:
      casual: {kind: regression, target: casual}
      registered: {kind: regression, target: registered}
rays: 6
