import pytest

from benchmarks.faults import fault_run


@pytest.mark.slow
def test_a_short_fault_run_loses_and_repeats_nothing(tmp_path):
    counts = fault_run(tmp_path, faults=4)
    assert counts["trials"] == counts["MLflow child runs"] >= 20
    assert [counts[f"{kind} faults"] for kind in ("driver", "worker", "node", "mlflow")] == [1] * 4
    assert counts["resumed from a checkpoint"] > 0
