name: loans
problem:
  factory: table
  args:
    path: loans.csv
    width: 4
    categorical:
    - branch
    objectives:
      error:
        kind: binary
        target: defaulted
      gap:
        kind: parity
        target: defaulted
        group: sex
method:
- xwc-mgda
options: {}
rays: 2
placement: null
warm_start: 0.2
bounds: []
stop:
  seconds: null
  patience: null
seeds: 1
train:
  epochs: null
  steps: 40
  batch_size: 256
  optimizer: adam
  optimizer_args: {}
  lr: 0.05
  schedule: cosine
  warmup: 0.0
  average: null
  seed: 0
  accumulate: 1
  clip: null
  precision: fp32
  compile: false
  eval_every: 20
  eval_batch_size: null
  patience: null
  workers: 0
front: {}
worst: {}
tune: null
resources:
  cpus: 1.0
  gpus: auto
  concurrency: null
  wait: false
limits:
  trial_seconds: null
  silent_seconds: 3600.0
  checkpoint_seconds: null
  retries: 3
include: []
mlflow:
  experiment: null
  tracking_uri: null
  enabled: false
