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
        ({"ignor": []}, "Did you mean 'ignore'"),
        ({"separator": "§"}, "separator: '§' is not valid"),
        ({"scaling": "log"}, "'robust' or 'standard'"),
    ],
)
def test_a_misspelt_argument_is_named(args, message, tmp_path):
    with pytest.raises(ps.InputError, match=message):
        build(tmp_path, CLEAN, **args)
