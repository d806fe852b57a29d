# Casual and registered riders per hour, on UCI Bike Sharing (Fanaee-T and Gama, 2013).
# Put hour.csv into data/bike beside this file, or --set its path.
name: bike
problem:
  factory: table
  args:
    path: data/bike/hour.csv
    ignore: [instant, cnt]   # a row number, and the sum of both targets
    categorical: [season, mnth, hr, weekday, weathersit]
    width: 16
    objectives:
      casual: {kind: regression, target: casual}
      registered: {kind: regression, target: registered}
rays: 12
train: {epochs: 30, lr: 0.01}
front: {casual_rmse: min, registered_rmse: min}
