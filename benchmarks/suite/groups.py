"""One task, judged on different groups of rows."""

import pandas as pd
import torch
from torch.nn import functional as F

import paretosweep as ps
from benchmarks.suite import data
from benchmarks.suite.layers import group_mean, mlp


def fairness():
    """Adult's log loss against the gap between the sexes' mean predictions."""
    frame = data.adult()[:20000]
    numbers = data.standardise(data.tensor(frame[["age", "education", "hours"]]))
    categories = data.tensor(pd.get_dummies(frame[["marriage", "job"]]))
    targets = data.tensor(pd.concat([frame["income"] == ">50K", frame["sex"] == "Female"], axis=1))

    def losses(output, target):
        logit = output[:, 0]
        label, female = target.unbind(1)
        rate = logit.sigmoid()
        gap = group_mean(rate, female) - group_mean(rate, 1 - female)
        return {"log_loss": F.binary_cross_entropy_with_logits(logit, label), "gap": gap.abs()}

    inputs = torch.cat([numbers, categories], dim=1)
    return ps.Problem(model=lambda: mlp(inputs.shape[1], 24, 1), losses=losses, **data.split(inputs, targets))


def detection():
    """The log loss on good wines against that on the others: misses against false alarms."""
    frame = data.wine()
    inputs = data.standardise(data.tensor(frame.drop(columns="quality"))).clamp(-4, 4)

    def losses(output, good):
        errors = F.binary_cross_entropy_with_logits(output[:, 0], good, reduction="none")
        return {"misses": group_mean(errors, good), "false_alarms": group_mean(errors, 1 - good)}

    return ps.Problem(model=lambda: mlp(11, 16, 1), losses=losses, **data.split(inputs, data.tensor(frame.quality > 6)))


def two_domains():
    """Hourly bicycle rentals on working days and on free days, by a model that is not told which it is."""
    frame = data.bike()
    weather = data.standardise(data.tensor(frame[["yr", "temp", "hum", "weathersit"]]))
    inputs = torch.cat([weather, data.tensor(pd.get_dummies(frame["hr"]))], dim=1)
    targets = data.tensor(pd.concat([frame["cnt"] / 100, frame["workingday"]], axis=1))

    def losses(output, target):
        rentals, working = target.unbind(1)
        errors = (output[:, 0] - rentals).square()
        return {"working": group_mean(errors, working), "free": group_mean(errors, 1 - working)}

    return ps.Problem(model=lambda: mlp(28, 24, 1), losses=losses, **data.split(inputs, targets))


def four_seasons():
    """Hourly bicycle rentals in each season, by a model that is not told which it is."""
    frame = data.bike()
    inputs = data.standardise(data.tensor(frame[["yr", "hr", "workingday", "hum", "weathersit"]]))
    targets = data.tensor(frame[["cnt", "season"]])

    def losses(output, target):
        rentals, season = target.unbind(1)
        errors = (output[:, 0] - rentals / 100).abs()
        return {f"season{i}": group_mean(errors, (season == i).float()) for i in range(1, 5)}

    return ps.Problem(model=lambda: mlp(5, 24, 24, 1), losses=losses, **data.split(inputs, targets))
