import json
import subprocess
import sys

import numpy as np
import pytest

import paretosweep as ps
from paretosweep.problems.table.boosting import trees

# LightGBM as the oracle, in a process without torch.
ORACLE = """
import json, sys
sys.modules.update(sklearn=None, pandas=None)
import lightgbm, numpy as np
from paretosweep.problems.table.boosting.fitting import stored_trees

generator = np.random.default_rng(0)
x = np.c_[generator.normal(size=(2000, 2)).round(1), generator.integers(12, size=2000)].astype(np.float32)
y = np.sin(3 * x[:, 0]) * x[:, 1] + x[:, 2] % 3 + generator.normal(size=2000)
parameters = {"num_leaves": 32, "min_data_in_leaf": 2, "min_data_per_group": 5, "verbosity": -1, "num_threads": 1}
booster = lightgbm.train(parameters, lightgbm.Dataset(x[:1000], y[:1000], categorical_feature=[2]), 150)
assert "torch" not in sys.modules
print(json.dumps([x.tolist(), booster.predict(x).tolist(), stored_trees(booster, 150)]))
"""
STUMP = {"splits": [[0, 0.5, 0, 1]], "values": [1, 3]}


def scorer(folds, categories):
    [forest] = trees.parse(json.dumps([folds]).encode(), 1)
    return trees.Scorer(forest, categories)


def test_scores_equal_those_of_lightgbm():
    inputs, expected, stored = json.loads(subprocess.check_output([sys.executable, "-c", ORACLE]))
    assert any(isinstance(split[1], list) for tree in stored for split in tree["splits"])
    scores = scorer([{"trees": stored}], [0, 0, 12])(np.array(inputs, np.float32))
    assert scores == pytest.approx(expected, abs=1e-5)


def test_a_score_is_the_mean_over_folds_of_trees_and_line():
    folds = [{"trees": [STUMP], "line": [2, 10]}, {"trees": [STUMP, STUMP], "line": [4, 0]}]
    assert scorer(folds, [0])(np.array([[0.5], [1]], np.float32)).tolist() == [8, 12.5]


@pytest.mark.parametrize(
    "fold",
    [
        {"trees": []},
        {"trees": [STUMP], "line": [1]},
        {"trees": [STUMP | {"values": [1]}]},
        {"trees": [STUMP | {"splits": [[1, 0.5, 0, 1]]}]},
        {"trees": [STUMP | {"splits": [[0, [1], 0, 1]]}]},
    ],
)
def test_damaged_trees_are_refused(fold):
    with pytest.raises(ps.InputError, match="trees are missing or damaged"):
        scorer([fold], [0])
