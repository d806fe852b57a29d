name: tuned
problem:
  factory: model.py:problem
  args: {}
method:
- xwc-mgda
options: {}
rays: 3
placement: null
warm_start: 0.2
bounds: []
stop:
  seconds: null
  patience: null
seeds: 1
train:
  epochs: null
  steps: 20
  batch_size: 256
  optimizer: sgd
  optimizer_args: {}
  lr: 0.3
  schedule: cosine
  warmup: 0.0
  average: null
  seed: 0
  accumulate: 1
  clip: null
  precision: fp32
  compile: false
  eval_every: 10
  eval_batch_size: null
  patience: null
  workers: 0
front: {}
worst: {}
tune:
  space:
    train.lr:
    - 0.001
    - 0.01
    - 0.1
    - 0.3
  trials: 4
  rays: 2
  prune: true
resources:
  cpus: 1.0
  gpus: auto
  concurrency: null
  wait: false
limits:
  trial_seconds: null
  silent_seconds: 3600.0
  checkpoint_seconds: 1.0e-09
  retries: 3
include: []
mlflow:
  experiment: null
  tracking_uri: null
  enabled: false
