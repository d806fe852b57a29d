import pytest

import paretosweep as ps
from tests.problems.table.helpers import CLEAN, FAIR, build

ERROR = FAIR["error"]


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        ({"kind": "regression", "target": "debt", "positive": 1}, "kind regression has no `positive`"),
        ({"kind": "multiclass", "target": "insurer", "positive": "NA"}, "kind multiclass has no `positive`"),
        ({"kind": "ranking", "target": "id", "query": "sex", "positive": 1}, "kind ranking has no `positive`"),
        ({"kind": "ranking", "target": "id"}, "kind ranking needs `query`"),
        (FAIR["gap"] | {"threshold": 0.3}, "kind parity has no `threshold`"),
        (FAIR["gap"] | {"group": ["sex", "Sex"]}, "names a column twice"),
        (FAIR["gap"] | {"group": ["sex", "insurr"]}, "group.1: .*Did you mean 'insurer'"),
        (ERROR | {"threshold": 1}, "threshold: 1 is not valid"),
        (ERROR | {"at": 10}, "kind binary has no `at`"),
        (ERROR | {"group": "sex"}, "kind binary has no `group`"),
        (ERROR | {"positive": "no"}, "first and second name different `positive` classes"),
        (FAIR["gap"] | {"positive": "noo"}, "objectives.second.positive: 'noo' is no class.*Did you mean 'no'"),
        (FAIR["gap"] | {"target": "insurer"}, "Add an objective of kind binary"),
    ],
)
def test_an_option_that_cannot_take_effect_is_refused(objective, message, tmp_path):
    with pytest.raises(ps.InputError, match=message):
        build(tmp_path, CLEAN, objectives={"first": ERROR | {"positive": "yes"}, "second": objective})


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"ignore": ["incom"]}, "ignore.0: .* Did you mean 'income'"),
        ({"features": ["debt"]}, "both `features` and `ignore`"),
        ({"features": ["dept"], "ignore": []}, "features.0: .* Did you mean 'debt'"),
        ({"features": ["debt", "defaulted"], "ignore": []}, "'defaulted' has another role: target"),
        ({"features": ["debt", "sex"], "ignore": []}, "Set groups_as_features"),
        ({"weight": "debt"}, "weight: 'debt' is -[0-9.]+ in data row"),
        ({"weight": "income"}, "weight: 'income' is missing in data row"),
        ({"model": "trees"}, "'boosted' or 'network'"),
        ({"ignor": []}, "Did you mean 'ignore'"),
        ({"separator": "§"}, "separator: '§' is not valid"),
        ({"scaling": "log"}, "'robust' or 'standard'"),
    ],
)
def test_a_wrong_argument_is_named(args, message, tmp_path):
    with pytest.raises(ps.InputError, match=message):
        build(tmp_path, CLEAN, **args)
