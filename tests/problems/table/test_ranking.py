import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import ndcg_score

import paretosweep as ps
from paretosweep.problems.table.problem import problem
from paretosweep.problems.table.ranking import ndcg
from tests.problems.table.helpers import write
from tests.simulation import sweep


def search_args(folder, **changes):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["u", "v"])
    table["query"] = rng.integers(0, 100, 1500)
    table["clicks"] = (table["u"] > 0.3) * 2
    table["revenue"] = table["v"].clip(0)
    objectives = {name: {"kind": "ranking", "target": name, "query": "query"} for name in ("clicks", "revenue")}
    return {"path": write(folder / "search.parquet", table), "objectives": objectives} | changes


def mean_ndcg(split, scores, target, cutoff):
    gains = split.labels[f"ranking:{target}"]
    judged = [rows for rows in split.rows if gains[rows].any()]
    return np.mean([ndcg_score(gains[None, rows], scores[None, rows], k=cutoff) for rows in judged])


@pytest.mark.parametrize("levels", [1, 3, 1000])
@pytest.mark.parametrize("cutoff", [1, 4, 20])
def test_tied_scores_count_as_in_scikit_learn_in_any_order(levels, cutoff):
    generator = torch.Generator().manual_seed(levels)
    scores = torch.randint(levels, (30, 10), generator=generator).float()
    gains = torch.randint(4, (30, 10), generator=generator).float()
    queries = torch.arange(30).repeat_interleave(10)
    order = torch.randperm(300, generator=generator)
    value = ndcg(scores.flatten()[order], gains.flatten()[order], queries[order], cutoff)
    assert value == pytest.approx(ndcg_score(gains, scores, k=cutoff))


def test_each_objective_has_its_own_cutoff(tmp_path):
    args = search_args(tmp_path, model="network")
    args["objectives"]["clicks"]["at"] = 2
    built = problem(**args)
    scores = built.val.inputs.sum(1)
    values = built.metrics(scores[:, None], built.val.labels)
    assert values["clicks_ndcg"] == pytest.approx(mean_ndcg(built.val, scores, "clicks", 2))
    assert values["revenue_ndcg"] == pytest.approx(mean_ndcg(built.val, scores, "revenue", 10))


def test_queries_are_weighted_as_in_scikit_learn(tmp_path):
    args = search_args(tmp_path, model="network", weight="worth")
    table = pd.read_parquet(args["path"])
    table.assign(worth=1 + table["query"] % 7).to_parquet(args["path"])
    built = problem(**args)
    scores = built.val.inputs.sum(1)
    gains = built.val.labels["ranking:revenue"]
    each = [ndcg_score(gains[None, rows], scores[None, rows], k=10) for rows in built.val.rows]
    weights = [built.val.labels["weight"][rows[0]] for rows in built.val.rows]
    measured = built.metrics(scores[:, None], built.val.labels)["revenue_ndcg"]
    assert measured == pytest.approx(np.average(each, weights=weights), rel=1e-5)

    table.assign(worth=1 + table.index % 7).to_parquet(args["path"])
    with pytest.raises(ps.InputError, match="Give each query one weight"):
        problem(**args)


def test_a_query_that_is_resampled_twice_counts_twice(tmp_path):
    built = problem(**search_args(tmp_path, model="network"))

    def loss(*queries):
        inputs, labels = built.val.collate_fn([built.val[query] for query in queries])
        return built.losses(inputs[:, :1], labels)["revenue"].item()

    assert built.groups(built.val.labels).unique().numel() == len(built.val)
    assert loss(0, 0, 1, 0) == pytest.approx((3 * loss(0) + loss(1)) / 4)


def test_ranking_trades_two_labels_and_agrees_with_scikit_learn(tmp_path):
    args = search_args(tmp_path)
    train = {"epochs": 8, "batch_size": 16, "lr": 0.01}
    front = sweep({"problem": {"factory": "table", "args": args}, "rays": 3, "train": train}, tmp_path / "out")
    first = front.pick(best="clicks_ndcg")
    last = front.pick(best="revenue_ndcg")
    assert first["val_clicks_ndcg"] > last["val_clicks_ndcg"] + 0.1
    assert last["val_revenue_ndcg"] > first["val_revenue_ndcg"] + 0.1
    built = problem(fitted=front.records.fitted(), **args)
    assert not set(built.train.labels["query"].tolist()) & set(built.val.labels["query"].tolist())
    scores = front.model(first["trial"])(built.val.inputs).detach()[:, 0]
    assert first["val_revenue_ndcg"] == pytest.approx(mean_ndcg(built.val, scores, "revenue", 10), rel=1e-5)
