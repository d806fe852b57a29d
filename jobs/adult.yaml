# Income against fairness by sex, on UCI Adult (Becker and Kohavi, 1996).
# Put adult.data and adult.test into data/adult beside this file, or --set their paths.
name: adult
problem:
  factory: table
  args:
    path: data/adult/adult.data
    test: data/adult/adult.test
    names: [age, workclass, fnlwgt, education, education-num, marital-status, occupation, relationship,
            race, sex, capital-gain, capital-loss, hours-per-week, native-country, income]
    ignore: [fnlwgt]
    objectives:
      error: {kind: binary, target: income}
      gap: {kind: equal-opportunity, target: income, group: sex}
rays: 12
train: {steps: 200, batch_size: 1024, lr: 0.003}
