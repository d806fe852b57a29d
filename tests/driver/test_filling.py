import shutil

import pytest
import torch
from safetensors.torch import load_file

import paretosweep as ps
from paretosweep.front.indicators import widest_hole
from tests import factories
from tests.conftest import MINIBATCHES, REGRESSION, job
from tests.simulation import sweep


def interpolated(front):
    return front.trials[front.trials["role"] == "interpolated"]


@pytest.fixture
def folder(front, tmp_path):
    return shutil.copytree(front.records.folder.root, tmp_path / "sweep")


def test_interpolated_models_are_ordinary_rows_that_reproduce_their_values(folder, cli):
    before = ps.load(folder)
    cli("fill", folder, "--models", 20)
    front = ps.load(folder)
    rows = interpolated(front)
    assert 10 <= len(rows) <= 20
    assert rows["on_front"].all()
    assert set(rows["steps"]) == {0}
    assert front.axes.hypervolume(front.trials, before.worst) > before.hypervolume

    row = rows.iloc[len(rows) // 2]
    cli("pick", folder, "--trial", row["trial"], "--save", "model.safetensors")
    problem = factories.regression(norm=True)
    saved = problem.model().eval()
    saved.load_state_dict(load_file("model.safetensors"))
    for model in (saved, front.model(row["trial"])):
        with torch.no_grad():
            assert problem.losses(model(problem.test[0]), problem.test[1])["a"] == pytest.approx(
                row["test_a"], rel=1e-5
            )
    own = load_file(folder / f"weights/{row['trial']:05d}.safetensors")
    assert set(own) == {"1.running_mean", "1.running_var", "1.num_batches_tracked"}


def test_they_survive_extending_and_a_second_fill_goes_between_them(tmp_path):
    sweep(job(rays=4), tmp_path)
    first = ps.fill(tmp_path, models=10)
    extended = sweep(job(rays=6), tmp_path)
    assert len(extended.trials) - len(interpolated(extended)) == 6
    assert interpolated(extended)["val_a"].tolist() == interpolated(first)["val_a"].tolist()
    again = ps.fill(tmp_path, models=40)
    assert widest_hole(again.axes.points(again.table)) < 0.5 * widest_hole(first.axes.points(first.table))
    last = again.trials.iloc[-1]
    assert factories.bowls().losses(again.model(last["trial"])(), None)["a"].item() == pytest.approx(last["val_a"])


def test_where_searches_along_the_boundary(tmp_path):
    sweep(job(rays=4), tmp_path)
    row = ps.fill(tmp_path, models=18, where="b<=0.3").pick(where="b<=0.3", best="a")
    assert 0.298 < row["val_b"] <= 0.3
    point = ps.load(tmp_path).model(row["trial"])()
    assert factories.bowls().losses(point, None)["b"].item() == pytest.approx(row["val_b"])


def test_the_jobs_fill_runs_once_and_stays_within_a_seed(tmp_path):
    values = job("regression", rays=4, seeds=2, fill=12, train=MINIBATCHES)
    front = sweep(values, tmp_path)
    assert len(interpolated(front))
    for number in interpolated(front)["trial"]:
        spec = front.record(number).spec
        assert {front.record(parent).spec.seed for parent in spec.parents} == {spec.seed}
    assert len(sweep(values, tmp_path).trials) == len(front.trials)


def test_a_model_whose_parent_was_trained_again_is_refused(folder):
    front = ps.fill(folder, models=5)
    number = interpolated(front)["trial"].iloc[0]
    (folder / f"records/{front.record(number).spec.parents[-1]:05d}.json").unlink()
    with pytest.raises(ps.InputError, match="has been removed since"):
        sweep(REGRESSION, folder).model(number)
