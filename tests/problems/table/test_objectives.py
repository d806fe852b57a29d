import numpy as np
import pytest
import torch
from sklearn import metrics

import paretosweep as ps
from paretosweep.problems.table.objectives import auc, rate_gap
from tests.problems.table.helpers import FAIR, build, cycle, loans, note, stored_predictor

EQUAL_OPPORTUNITY = FAIR["gap"] | {"kind": "equal-opportunity"}


def gap(decisions, groups):
    return np.ptp(decisions.groupby(groups).mean().to_numpy())


def train_and_predict(folder, table, objectives):
    """The validation values of a trained model, the validation rows, and its predictions for them."""
    built = build(folder, table.assign(part=cycle("train", "val")), objectives=objectives, split={"column": "part"})
    result = ps.train(built, dict.fromkeys(objectives, 1), epochs=10, batch_size=16, lr=0.01, device="cpu")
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
        rate_gap(logits, torch.tensor([0, 0, 1, 1]), 2).backward()
        return logits.grad.sign().tolist()

    assert gradient(1.0, -1.0, -2.0, -3.0) == [1, 1, -1, -1]
    assert gradient(-0.1, -1.0, -2.0, -3.0) == [0, 0, 0, 0]
    assert gradient(0.1, -1.0, 2.0, -3.0) == [0, 0, 0, 0]
