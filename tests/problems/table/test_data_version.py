import pytest

from tests.problems.table.helpers import FAIR, build, cycle, loans

RANKING = {"rank": {"kind": "ranking", "target": "clicks", "query": "query"}}
REGRESSION = FAIR | {"pay": {"kind": "regression", "target": "income"}}


def table():
    return loans().assign(clicks=cycle(0, 1, 2), query=cycle(*range(50)), part=cycle("train", "val"))


def with_cell(column, value):
    changed = table()
    changed.loc[0, column] = value
    return changed


CHANGES = {
    "a target's unit": (table().assign(income=100 * loans()["income"]), {"objectives": REGRESSION}),
    "a feature's offset": (table().assign(debt=loans()["debt"] + 1), {}),
    "a ranking feature's unit": (table().assign(debt=2 * loans()["debt"]), {"objectives": RANKING}),
    "one relevance": (with_cell("clicks", 2), {"objectives": RANKING}),
    "one query": (with_cell("query", 1), {"objectives": RANKING}),
    "a category's name": (table().replace({"insurer": {"Zürich": "Zug"}}), {}),
    "a group's name": (table().replace({"sex": {"M": "X"}}), {}),
    "one row's split": (with_cell("part", "val"), {"split": {"column": "part"}}),
}


@pytest.mark.parametrize("name", CHANGES)
def test_changed_values_change_the_version(name, tmp_path):
    changed, args = CHANGES[name]
    assert build(tmp_path, changed, **args).data_version != build(tmp_path, table(), **args).data_version


def test_what_is_not_a_used_value_leaves_the_version(tmp_path):
    version = build(tmp_path, loans()).data_version
    assert build(tmp_path, loans().assign(id="other", empty="")).data_version == version
    assert build(tmp_path, loans(), scaling="standard", width=8, split={"seed": 1}).data_version == version


def test_the_version_is_the_same_in_every_process(tmp_path):
    """Stored sweeps hold this digest, and would not resume if it were computed otherwise."""
    rows = "id,x,sex,defaulted\n" + "0,1.5,F,yes\n0,-0.0,M,no\n0,,M,yes\n0,7,F,no\n" * 20
    assert build(tmp_path, rows).data_version == "a84826d3a3dfe9c94e374816e0222920fce5c70c8f3c8b4c244af62704917965"
