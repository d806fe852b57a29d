name: stored
problem:
  factory: model.py:problem
  args: {}
method:
- xwc-mgda
options: {}
rays: 4
placement: null
warm_start: 0.25
bounds: []
stop:
  seconds: null
  patience: null
seeds: 1
train:
  epochs: null
  steps: 60
  batch_size: 256
  optimizer: sgd
  optimizer_args: {}
  lr: 0.3
  schedule: cosine
  warmup: 0.0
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
tune: null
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
