"""The problems by name. Tune on `TUNING`, and run `HELD_OUT` only to report."""

from dataclasses import replace

import torch

from benchmarks.suite import architectures, groups, penalties, tasks, wide

TUNING = {
    "shared_trunk": tasks.shared_trunk,
    "rate_distortion": penalties.rate_distortion,
    "fairness": groups.fairness,
    "sparsity": penalties.sparsity,
    "detection": groups.detection,
    "concave": tasks.concave,
    "three_targets": tasks.three_targets,
    "many_targets": tasks.many_targets,
    "two_targets": wide.two_targets,
    "autoencoder": wide.autoencoder,
    "mirrored": wide.mirrored,
}
HELD_OUT = {
    "robustness": penalties.robustness,
    "two_domains": groups.two_domains,
    "ranking": tasks.ranking,
    "physics": penalties.physics,
    "riders": wide.riders,
    "three_labels": wide.three_labels,
    "recidivism": wide.recidivism,
    "recommender": architectures.recommender,
    "convolutions": architectures.convolutions,
    "forecasts": architectures.forecasts,
    "attention": architectures.attention,
    "intervals": penalties.intervals,
    "four_seasons": groups.four_seasons,
}
PROBLEMS = TUNING | HELD_OUT


def build(name, scale=1.0):
    """The problem, with its last loss multiplied by `scale`."""
    problem = PROBLEMS[name]()
    if scale == 1:
        return problem

    def losses(output, target):
        values = problem.losses(output, target)
        last = list(values)[-1]
        return values | {last: values[last] * scale}

    return replace(problem, losses=losses)


@torch.no_grad()
def validation_losses(problem, model):
    inputs, targets = problem.val
    losses = problem.losses(model.eval()(inputs), targets)
    return {name: float(loss) for name, loss in losses.items()}


def objectives(problem):
    return list(validation_losses(problem, problem.model()))
