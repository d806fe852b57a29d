"""The answer in words."""

import pytest

from paretosweep.results.answer import answer
from tests.synthetic import synthetic_sweep


def said(front):
    found = answer(front)
    return " ".join([found.headline, found.reason, *(line for lines in found.topics.values() for line in lines)])


def test_the_cost_and_the_equal_weight_model_are_given_on_test(tmp_path):
    front = synthetic_sweep(tmp_path, trials=40, bounds=["gap <= 0.03"])
    chosen = front.pick(where="gap<=0.03")
    extreme = front.trials.loc[front.trials["val_error"].idxmin()]
    gain = chosen["test_error"] - extreme["test_error"]
    cost = extreme["test_soft_gap"] - chosen["test_soft_gap"]
    worse = chosen["test_error"] - front.trials["test_error"][0]
    text = said(front)
    assert f"error (trial {extreme.trial}) is {gain:.2g} better on test, and costs {cost:.2g} in soft_gap" in text
    assert "certified at 95%" in text
    assert f"{worse:.2g} worse in error" in text.partition("Trial 0 was trained on the plain sum")[2]


@pytest.mark.parametrize(
    ("baseline", "claim"),
    [
        ({"val": 2.0, "test": 2.0}, "beats the baseline on every objective"),
        ({"val": 2.0, "test": 0.1}, "does not beat the baseline"),
        ({"val": 2.0, "calibration": 2.0, "test": 0.1}, "does not beat the baseline"),
        ({"val": 2.0}, "is not shown to beat the baseline"),
    ],
)
def test_only_held_out_rows_show_that_a_baseline_is_beaten(baseline, claim, tmp_path):
    front = synthetic_sweep(tmp_path, trials=4, baseline=baseline, splits=tuple(baseline))
    assert front.trials["better_on_val"].all()
    assert claim in answer(front).headline


def test_bounds_that_no_model_keeps_get_no_suggestion(tmp_path):
    text = said(synthetic_sweep(tmp_path, trials=4, bounds=["accuracy >= 0.99"]))
    assert text.startswith("No model can be suggested under the job's bounds. No model meets accuracy >= 0.99")


def test_what_makes_the_answer_unsure_is_named(tmp_path):
    text = said(synthetic_sweep(tmp_path, trials=8, seeds=2, splits=("val",), state="running"))
    for doubt in ("so far", "may change", "Over 2 seeds", "There are no test rows"):
        assert doubt in text
