"""Each target's extreme point beside LightGBM fitted to that target alone."""

import numpy as np
import pandas as pd
from sklearn.metrics import ndcg_score, root_mean_squared_error

from benchmarks import common, table_data

TABLES = {"bike": table_data.bike, "wine": table_data.wine, "rivers": table_data.rivers}
TARGETS = {"bike": "casual|registered", "wine": "quality|alcohol", "rivers": "taxon_.*"}
RIVALS = {"with the calibration rows": table_data.RIVALS_TRAIN_ON, "on the same rows": ("train",)}


def at_extreme(front, axis):
    """The test value of the model that is best on validation."""
    return front.pick(best=axis)[f"test_{axis}"]


def regression(name, folder):
    from lightgbm import LGBMRegressor

    rows = []
    for seed in table_data.SEEDS:
        table = TABLES[name](seed)
        test = table.part("test")
        targets = list(table.rows.filter(regex=f"^({TARGETS[name]})$"))
        objectives = {target: {"kind": "regression", "target": target} for target in targets}
        front, _ = table_data.sweep(table, objectives, seed, folder)
        for target in targets:
            row = {"target": target, "RMSE": at_extreme(front, f"{target}_rmse")}
            for label, parts in RIVALS.items():
                model = table_data.stopped_early(LGBMRegressor, table, target, parts)
                rival = root_mean_squared_error(test[target], model.predict(test[table.features]))
                row[f"of LightGBM's {label}"] = row["RMSE"] / rival
            rows.append(row)
    means = pd.DataFrame(rows).groupby("target", sort=False).mean()
    common.show(f"{name}: the extreme points on test", means.reset_index().to_dict("records"))


def lambdarank(table):
    """Its test NDCG@10, with the labels as gains, over the queries that have a relevant row."""
    from lightgbm import LGBMRanker

    def sizes(*parts):
        return table.part(*parts).groupby("query").size().to_numpy()

    queries = {"group": sizes(*table_data.RIVALS_TRAIN_ON), "eval_group": [sizes("val")], "eval_at": [10]}
    model = table_data.stopped_early(LGBMRanker, table, "label", **queries)
    test = table.part("test")
    scored = test[["query", "label"]].assign(score=model.predict(test[table.features]))
    values = []
    for _, rows in scored.groupby("query"):
        if rows["label"].any():
            values.append(ndcg_score([rows["label"]], [rows["score"]], k=10) if len(rows) > 1 else 1.0)
    return np.mean(values)


def ranking(folder):
    objectives = {target: {"kind": "ranking", "target": target, "query": "query"} for target in ("label", "f100")}
    rows = []
    for seed in table_data.SEEDS:
        table = table_data.ranking(seed)
        front, _ = table_data.sweep(table, objectives, seed, folder)
        rows.append({"seed": seed, "paretosweep": at_extreme(front, "label_ndcg"), "lambdarank": lambdarank(table)})
    rows.append(pd.DataFrame(rows).mean().to_dict() | {"seed": "mean"})
    common.show("ranking: NDCG@10 of the relevance label on test", rows)
