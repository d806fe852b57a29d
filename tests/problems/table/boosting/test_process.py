import json

import numpy as np

from paretosweep.problems.table.boosting import process


def ranking_forests(folder, inputs, relevances):
    folder.mkdir()
    inputs.tofile(folder / "inputs.f32")
    queries = np.arange(len(inputs)) // 15
    for number, relevance in enumerate(relevances):
        np.savez(folder / f"{number}.npz", labels=relevance, query=queries, folds=queries % 4)
    tasks = [{"objective": "lambdarank", "outputs": 1, "categorical": []}] * len(relevances)
    (folder / "request.json").write_text(json.dumps({"rows": len(inputs), "tasks": tasks}))
    process.run(folder)
    return json.loads((folder / "trees.json").read_text())


def test_a_rankings_trees_do_not_depend_on_the_gains_of_another(tmp_path):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(1500, 3)).astype(np.float32)
    levels = np.digitize(inputs + rng.normal(size=inputs.shape), [0, 1]).T
    relevances = [np.array([0.0, 1.0, 1.1])[levels[0]], np.array([0.0, 1.0, 100.0])[levels[1]]]
    alone = [ranking_forests(tmp_path / str(i), inputs, [relevance])[0] for i, relevance in enumerate(relevances)]
    assert ranking_forests(tmp_path / "both", inputs, relevances) == alone
