"""The least that a script around Ray Tune does: 16 trivial torch trials on reused actors, and one MLflow run."""

import os

import mlflow
import ray
import torch
from ray import tune


def trial(config):
    x = torch.zeros(2, requires_grad=True)
    optimizer = torch.optim.SGD([x], lr=0.1)
    (x - config["r"]).square().sum().backward()
    optimizer.step()
    tune.report({"loss": x.sum().item()})


if __name__ == "__main__":
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    ray.init(include_dashboard=False)
    results = tune.Tuner(
        trial,
        param_space={"r": tune.grid_search([i / 15 for i in range(16)])},
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(storage_path=os.path.abspath("tune"), verbose=0),
    ).fit()
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    with mlflow.start_run():
        mlflow.log_metric("trials", len(results))
