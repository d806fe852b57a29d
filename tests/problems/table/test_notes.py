import numpy as np

from tests.problems.table.helpers import build, loans, note


def warnings(built):
    return [line.split(".")[0] for line in built.notes if line.startswith("Warning")]


def test_notes_say_how_columns_were_read_and_which_look_wrong(tmp_path):
    table = loans()
    table["outcome"] = table["defaulted"].map({"yes": "bad", "no": "good"})
    built = build(tmp_path, table, ignore=[])
    assert note(built, "insurer") == "3 categories (na, none, zürich)"
    assert note(built, "opened").startswith("dates from 2020-01")
    assert note(built, "defaulted") == "target, positive class 'yes'"
    assert note(built, "sex") == "group (F, M); not a feature"
    assert warnings(built) == [
        "Warning: 'id' looks like a row number or an identifier",
        "Warning: 'outcome' gives the target 'defaulted' away",
    ]
    assert not {"defaulted", "sex"} & {feature["name"] for feature in built.predictor["args"]["features"]}


def test_a_sum_of_the_targets_is_found(tmp_path):
    first, second = np.random.default_rng(1).exponential(size=(2, 600))
    table = loans().assign(first=first, second=second, both=first + second)
    objectives = {name: {"kind": "regression", "target": name} for name in ("first", "second")}
    assert warnings(build(tmp_path, table, objectives=objectives)) == [
        f"Warning: 'both' with other columns or targets gives the target {name!r} away" for name in objectives
    ]
