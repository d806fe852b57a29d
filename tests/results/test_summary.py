from paretosweep.results import summary
from tests.conftest import job
from tests.simulation import sweep

NOISY = {"steps": 80, "batch_size": 64, "lr": 0.03}


def said(front):
    return " ".join(summary.sentences(front))


def test_objectives_that_do_not_conflict_are_pointed_out(tmp_path):
    assert "do not conflict" in said(sweep(job(args={"apart": 0}, rays=5), tmp_path / "a"))
    assert "conflict" not in said(sweep(job(rays=5), tmp_path / "b"))


def test_a_few_validation_rows_do_not_show_that_objectives_agree(tmp_path):
    def sentences(rows):
        values = job("agreeing", {"val_rows": rows}, rays=5, train=NOISY | {"steps": 200})
        return said(sweep(values, tmp_path / str(rows)))

    assert "do not conflict" in sentences(4000)
    assert "cannot show a trade-off" in sentences(8)
