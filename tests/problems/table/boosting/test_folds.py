import numpy as np
import pandas as pd
import pytest

import paretosweep as ps
from paretosweep.problems.table.boosting import folds
from paretosweep.problems.table.targets import Target

TARGET = Target(kind="regression", column="y")


def assign(limit=40_000, units=None, query=None, **labels):
    targets = dict.fromkeys(labels, TARGET)
    return folds.assign(targets, labels if query is None else labels | {"query": query}, units, limit)


def test_each_fold_gets_its_fraction_of_a_rare_class():
    labels = (np.arange(800) % 100 == 0).astype(float)
    assigned = assign(y=labels)
    assert assigned.held_out.tolist() == list(range(800))
    assert np.bincount(assigned.by_target["y"]).tolist() == [100] * 8
    assert sorted(assigned.by_target["y"][labels == 1]) == list(range(8))


@pytest.mark.parametrize("limit", [100, 1000])
@pytest.mark.parametrize("option", ["query", "units"])
def test_queries_and_units_stay_whole(option, limit):
    ids = np.arange(900) // 9
    assigned = assign(limit, y=np.random.default_rng(0).random(900), **{option: ids})
    assert pd.Series(assigned.by_target["y"]).groupby(ids).nunique().max() == 1
    assert len(assigned.held_out) == pytest.approx(min(limit, 900), abs=9)


def test_a_large_table_has_one_fold_yet_keeps_all_rows_of_a_rarely_labelled_target():
    rare = np.where(np.arange(100_000) < 50, 1.0, np.nan)
    assigned = assign(5000, common=np.zeros(100_000), rare=rare)
    assert len(assigned.held_out) == pytest.approx(5000, abs=50)
    assert set(assigned.by_target["common"]) == {folds.NEVER, 0}
    assert set(assigned.by_target["rare"][:50]) == {0, 1, 2, 3}


def test_a_single_query_is_refused():
    with pytest.raises(ps.InputError, match="only one query"):
        assign(y=np.arange(9.0), query=np.zeros(9))
