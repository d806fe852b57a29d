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


def test_a_column_that_nearly_always_agrees_with_the_target_is_found(tmp_path):
    table = loans(2000)
    is_flipped = np.random.default_rng(1).random(2000) < 0.03
    table["written_off"] = (table["defaulted"] == "yes") ^ is_flipped
    assert warnings(build(tmp_path, table)) == ["Warning: 'written_off' gives the target 'defaulted' away"]


def test_small_groups_and_rows_without_a_group_are_found(tmp_path):
    table = loans()
    table.loc[:39, "sex"] = "X"
    table.loc[40:49, "sex"] = None
    assert warnings(build(tmp_path, table)) == [
        "Warning: the group (sex) is missing in 10 of 600 rows",
        "Warning: groups of sex are too small to measure, with under 30 rows in the validation split (X: 8)",
    ]


def test_features_names_the_inputs_and_a_weight_is_none_of_them(tmp_path):
    table = loans().assign(worth=[0] * 100 + [2] * 500)
    built = build(tmp_path, table, features=["debt", "Insurer"], ignore=[], weight="worth")
    assert [feature["name"] for feature in built.predictor["args"]["features"]] == ["debt", "insurer"]
    assert [note(built, "income"), note(built, "worth")] == ["not among `features`", "weight"]
    assert "100 rows have a weight of 0, and are left out." in built.notes
