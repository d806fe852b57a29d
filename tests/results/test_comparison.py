import json
import os

import pytest

from tests.conftest import REGRESSION, job
from tests.simulation import sweep


def test_compare(front, cli, tmp_path):
    sweep(REGRESSION | {"rays": 2, "method": ["weighted-sum", "mgda"]}, tmp_path / "rivals", {"train.steps": 10})
    sweep(REGRESSION | {"rays": 2}, tmp_path / "other-data", {"problem.args.seed": 1})
    result = json.loads(cli("compare", front.records.folder.root, "rivals", "other-data", "--json"))
    rows = {(os.path.basename(row["sweep"]), row["method"]): row for row in result["sweeps"]}
    ours = rows[os.path.basename(front.records.folder.root), "xwc-mgda"]
    assert ours["hypervolume"] == pytest.approx(front.axes.hypervolume(front.trials, result["worst"]))
    assert ours["hypervolume"] > rows["rivals", "mgda"]["hypervolume"] > 0
    assert [key for key, row in rows.items() if not row["same_data"]] == [("other-data", "xwc-mgda")]
    sweep(job(args={"names": "ac"}, rays=1), tmp_path / "unlike")
    assert "different objectives" in cli("compare", "rivals", "unlike", code=2)
