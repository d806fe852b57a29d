"""Extreme points are checked. Each problem here misleads the first try."""

import paretosweep as ps
from tests.factories import Point
from tests.simulation import sweep


def dying_unit():
    """`a` needs a ReLU, which `b` switches off for good in a balanced model."""

    def losses(x, _):
        a = (x[0] - 1).square() + 2 * (1 - (x[1] + 0.2).relu()).square()
        return {"a": a, "b": (x[0] + 1).square() + 100 * (x[1] + 3).square()}

    return ps.Problem(model=lambda: Point(2), losses=losses)


def long_tail():
    """A short pilot sees little of how far `b` can rise, so the first extreme point still cares much for it."""
    return ps.Problem(model=lambda: Point(1), losses=lambda x, _: {"a": (-x[0]).exp(), "b": x[0].square()})


def extreme_points(problem, lr, folder):
    train = {"steps": 300, "optimizer": "adam", "lr": lr}
    trials = sweep({"problem": f"{__name__}:{problem.__name__}", "rays": 14, "train": train}, folder).trials
    return trials[trials["role"] == "end"]


def test_an_objective_that_the_root_has_lost_is_trained_from_scratch(tmp_path):
    ends = extreme_points(dying_unit, 0.2, tmp_path)
    assert ends["val_a"].iloc[0] >= 2
    assert ends["val_a"].min() < 0.01


def test_a_front_that_is_still_steep_is_followed_outwards(tmp_path):
    ends = extreme_points(long_tail, 0.01, tmp_path)
    assert ends["val_a"].min() < 0.8 * ends["val_a"].iloc[0]
