import numpy as np
import pandas as pd
import pytest

from paretosweep.errors import InputError
from paretosweep.front import picking
from paretosweep.front.bounds import Bound
from paretosweep.front.table import Axes
from tests.oracles import brute_force_front, vlmop2_front

AXES = Axes({"a": "min", "b": "min"})
DIRECTIONS = {"a": "min", "b": "min", "extra": None}


def trials(points, **more):
    columns = {f"val_{name}": values for name, values in zip("abc", np.transpose(points), strict=False)}
    return pd.DataFrame(
        {"trial": range(len(points)), "status": "finished", "pruned": False, "on_front": True} | columns | more
    )


def pick(rows, where=(), **goal):
    if where:
        rows = picking.within(rows, [Bound.parse(text, DIRECTIONS) for text in where])
    return picking.Goal.of(AXES, DIRECTIONS, **goal).choose(rows)


def test_the_front_ignores_order_and_failures_and_follows_directions():
    rng = np.random.default_rng(0)
    points = rng.integers(0, 4, (40, 3)).astype(float)
    table = trials(points, status=rng.choice(["finished", "failed"], 40))
    axes = Axes({"a": "min", "b": "max", "c": "min"})
    minimised = points * [1, -1, 1]
    minimised[table["status"] == "failed"] = np.nan
    for seed in range(10):
        shuffled = table.sample(frac=1, random_state=seed)
        assert sorted(shuffled["trial"][axes.on_front(shuffled)]) == brute_force_front(minimised)


CONVEX = trials([[0, 900], [0.1, 400], [0.2, 100], [0.6, 50], [1, 0]], val_extra=[5, 4, 3, 9, 1])


@pytest.mark.parametrize(
    ("how", "trial"),
    [
        ({}, 2),
        ({"preference": {"a": 10, "b": 1}}, 0),
        ({"preference": {"b": 1}}, 4),
        ({"where": ["b <= 60"], "best": "a"}, 3),
        ({"where": ["b<400", "a<=50%"], "best": "b"}, 2),
        ({"best": "extra:max"}, 3),
    ],
)
def test_picking(how, trial):
    assert pick(CONVEX, **how)["trial"] == trial


def test_the_default_pick_does_not_pay_for_a_gain_within_noise():
    """As with a fairness gap that is next to zero already, and zero for models that give one answer."""
    rows = CONVEX[:3].assign(val_a=[0.306, 0.385, 0.387], val_b=[0.0033, 0.0008, 0.0], noise_a=0.005)
    assert pick(rows.assign(noise_b=0.03))["trial"] == 0
    assert pick(rows.assign(noise_b=0.0001))["trial"] == 1


def test_the_knee_of_a_concave_front_is_its_middle():
    assert picking.knee(vlmop2_front(np.linspace(-1, 1, 9)).T) == 4


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"where": ["a<0.25", "b<90"]}, "No model meets a < 0.25 and b < 90.*nearest is trial 2"),
        ({"where": ["extr<1"]}, "Did you mean 'extra'"),
        ({"where": ["a=1"]}, "not a bound"),
        ({"best": "extra"}, "extra:max"),
    ],
)
def test_picking_explains_itself(how, message):
    with pytest.raises(InputError, match=message):
        pick(CONVEX, **how)
