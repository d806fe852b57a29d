"""The problem contract and the one training loop. Nothing here needs Ray, MLflow or Optuna."""
