import numpy as np
import pytest
import torch
from fairlearn import metrics as fairness
from sklearn import metrics

import paretosweep as ps
from paretosweep.problems.table import gaps
from paretosweep.problems.table.objectives import auc
from tests.problems.table.helpers import FAIR, build, cycle, loans, note, stored_predictor

EQUAL_OPPORTUNITY = FAIR["gap"] | {"kind": "equal-opportunity"}


def gap(decisions, groups):
    return np.ptp(decisions.groupby(groups).mean().to_numpy())


def train_and_predict(folder, table, objectives, **args):
    """The validation values of a trained model, the validation rows, and its predictions for them."""
    parted = table.assign(part=cycle("train", "val"))
    built = build(folder, parted, objectives=objectives, split={"column": "part"}, **args)
    settings = {"epochs": 10, "batch_size": 16, "lr": 0.01, "device": "cpu"}
    result = ps.train(built, dict.fromkeys(objectives, 1), method="weighted-sum", **settings)
    rows = table[1::2]
    return result.val, rows, stored_predictor(built).predict(result.model, rows)


def test_every_kind_agrees_with_scikit_learn_on_partly_labelled_rows(tmp_path):
    table = loans()
    table.loc[::5, "defaulted"] = None
    objectives = FAIR | {
        "pay": {"kind": "regression", "target": "income"},
        "who": {"kind": "multiclass", "target": "insurer"},
        "equal": EQUAL_OPPORTUNITY,
    }
    values, rows, predicted = train_and_predict(tmp_path, table, objectives)
    known = rows["defaulted"].notna()
    paid = rows["income"].notna()
    said_yes = predicted["defaulted"] == "yes"
    expected = {
        "error": metrics.log_loss(rows["defaulted"][known], predicted["defaulted_probability"][known]),
        "auc": metrics.roc_auc_score(rows["defaulted"][known], predicted["defaulted_probability"][known]),
        "error_accuracy": (predicted["defaulted"] == rows["defaulted"])[known].mean(),
        "gap": gap(said_yes, rows["sex"]),
        "tpr_gap": gap(said_yes[rows["defaulted"] == "yes"], rows["sex"]),
        "rmse": metrics.root_mean_squared_error(rows["income"][paid], predicted["income"][paid]),
        "who_accuracy": (predicted["insurer"] == rows["insurer"]).mean(),
    }
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("weight", [None, "worth"])
@pytest.mark.parametrize(("group", "threshold"), [(["sex"], 0.5), (["sex", "region"], 0.35)])
def test_metrics_equal_those_of_fairlearn_and_scikit_learn(weight, group, threshold, tmp_path):
    generator = np.random.default_rng(1)
    table = loans().assign(worth=generator.exponential(size=600), region=generator.choice(["East", "Far West"], 600))
    compared = {"target": "defaulted", "group": group}
    objectives = {
        "error": FAIR["error"] | {"threshold": threshold},
        "parity": {"kind": "parity"} | compared,
        "odds": {"kind": "equalized-odds"} | compared,
        "size": {"kind": "regression", "target": "id"},
        "who": {"kind": "multiclass", "target": "insurer"},
    }
    values, rows, predicted = train_and_predict(tmp_path, table, objectives, weight=weight)
    truth = rows["defaulted"] == "yes"
    probabilities = predicted["defaulted_probability"]
    decisions = predicted["defaulted"] == "yes"
    assert decisions.equals(probabilities > threshold)

    weighted = {"sample_weight": rows[weight] if weight else None}
    by_group = {"sensitive_features": rows[group]} | weighted
    expected = {
        "error": metrics.log_loss(truth, probabilities, **weighted),
        "error_accuracy": metrics.accuracy_score(truth, decisions, **weighted),
        "auc": metrics.roc_auc_score(truth, probabilities, **weighted),
        "rmse": metrics.root_mean_squared_error(rows["id"], predicted["id"], **weighted),
        "mae": metrics.mean_absolute_error(rows["id"], predicted["id"], **weighted),
        "who_accuracy": metrics.accuracy_score(rows["insurer"], predicted["insurer"], **weighted),
        "parity": fairness.demographic_parity_difference(truth, decisions, **by_group),
        "odds": fairness.equalized_odds_difference(truth, decisions, **by_group),
        "tpr_gap": fairness.true_positive_rate_difference(truth, decisions, **by_group),
        "fpr_gap": fairness.false_positive_rate_difference(truth, decisions, **by_group),
    }
    expected |= {"parity_gap": expected["parity"], "equalized_odds_gap": expected["odds"]}
    rates = {
        "selection_rate": fairness.selection_rate,
        "tpr": fairness.true_positive_rate,
        "fpr": fairness.false_positive_rate,
    }
    for labels, members in rows.groupby(group):
        suffix = "_".join(labels).lower().replace(" ", "_")
        weights = members[weight] if weight else None
        for name, rate in rates.items():
            expected[f"{name}_{suffix}"] = rate(truth[members.index], decisions[members.index], sample_weight=weights)
    assert 0 < expected["parity"] < 1
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_the_axes_are_the_metrics_that_people_decide_on(tmp_path):
    objectives = FAIR | {name: {"kind": "regression", "target": name} for name in ("income", "id")}
    axes = build(tmp_path, loans(), objectives=objectives).front
    assert axes == {"accuracy": "max", "parity_gap": "min", "income_rmse": "min", "id_rmse": "min"}


def test_groups_whose_names_would_collide_are_numbered():
    assert gaps.metric_suffixes(["Far West", 7]) == ["far_west", "7"]
    assert gaps.metric_suffixes(["<25", ">25"]) == ["0_25", "1_25"]


def test_the_positive_class_of_a_gap_holds_for_that_gap_alone(tmp_path):
    objectives = {"no": EQUAL_OPPORTUNITY | {"positive": "no"}, "yes": EQUAL_OPPORTUNITY, "error": FAIR["error"]}
    built = build(tmp_path, loans(), objectives=objectives)
    inputs, labels = built.val
    debt = inputs[:, :1]
    losses = built.losses(debt, labels)
    for name, label in (("no", 0), ("yes", 1)):
        counted = labels["binary:defaulted"] == label
        rates = [(debt[counted & (labels["group:sex"] == sex)] > 0).float().mean() for sex in (0, 1)]
        assert float(losses[name]) == pytest.approx(float(abs(rates[0] - rates[1])), abs=1e-6)
    assert losses["no"] != losses["yes"]
    assert note(built, "defaulted") == "target, positive class 'yes'"


@pytest.mark.parametrize("levels", [1, 4, 1000])
def test_auc_counts_ties_as_scikit_learn_does(levels):
    generator = torch.Generator().manual_seed(levels)
    scores = torch.randint(levels, (200,), generator=generator).float()
    truth = torch.randint(2, (200,), generator=generator).float()
    assert auc(scores, truth) == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert np.isnan(auc(scores, torch.zeros(200)))
    assert np.isnan(auc(scores, torch.ones(200)))
    assert np.isnan(auc(scores / 0, truth))


def test_a_gap_pulls_the_groups_together_and_then_lets_go():
    def gradient(*values):
        logits = torch.tensor(values, requires_grad=True)
        gaps.gap(gaps.group_rates(logits, torch.tensor([0, 0, 1, 1]), 2, None, 0.0)).backward()
        return logits.grad.sign().tolist()

    assert gradient(1.0, -1.0, -2.0, -3.0) == [1, 1, -1, -1]
    assert gradient(-0.1, -1.0, -2.0, -3.0) == [0, 0, 0, 0]
    assert gradient(0.1, -1.0, 2.0, -3.0) == [0, 0, 0, 0]
