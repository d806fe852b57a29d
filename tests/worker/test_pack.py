"""A packed trial is the trial that it would be alone."""

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import paretosweep as ps
from paretosweep.job.reading import read_job
from paretosweep.worker.configuration import require_fit
from paretosweep.worker.runner import TrialRunner
from tests import factories
from tests.conftest import inline, job
from tests.training.parts import DEVICES
from tests.training.tape import graphs_on

TRAIN = {"steps": 40, "batch_size": 64, "optimizer": "sgd", "lr": 0.1}
FOUR_RAYS = inline(job("regression", {"norm": True}, rays=4, placement="even", train=TRAIN))


def run(out, device="cpu", pack=0, values=FOUR_RAYS, **changes):
    return ps.run(values, out, set={"resources": {"gpus": int(device == "cuda"), "pack": pack}} | changes)


def assert_same_models(front, expected, numbers=range(4)):
    for number in numbers:
        states = [sweep.model(number).state_dict() for sweep in (front, expected)]
        torch.testing.assert_close(*states, atol=1e-4, rtol=1e-3)
        assert front.record(number).result.val == pytest.approx(expected.record(number).result.val, rel=1e-3)


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(scope="module")
def alone(device, tmp_path_factory):
    return run(tmp_path_factory.mktemp("alone"), device)


@pytest.fixture
def turns(monkeypatch):
    """Each trial that has taken a turn, in order."""
    runners = []
    advance = TrialRunner.advance

    def recorded(runner, reply):
        runners.append(runner)
        return advance(runner, reply)

    monkeypatch.setattr(TrialRunner, "advance", recorded)
    return runners


def test_packed_trials_equal_those_alone_with_batch_norm_and_dropout(device, alone, turns, tmp_path, monkeypatch):
    replays = graphs_on(device, monkeypatch)
    packed = run(tmp_path, device, pack=True)
    assert [runner.trial.number for runner in turns[:8]] == [0, 1, 2, 3] * 2
    assert len({id(runner.trainer.splits["train"]) for runner in turns}) == 1
    assert len(replays) > 4 * 30
    assert_same_models(packed, alone)


def test_a_problem_with_a_step_and_named_sources_can_be_packed(device, tmp_path, monkeypatch):
    graphs_on(device, monkeypatch)
    values = FOUR_RAYS | {"problem": "tests.training.steps:two_languages"}
    packed = run(tmp_path / "packed", device, pack=True, values=values, **{"train.batch_size": 16})
    assert_same_models(packed, run(tmp_path / "alone", device, values=values, **{"train.batch_size": 16}))


def test_a_nan_in_one_ray_spares_the_others(device, alone, tmp_path, monkeypatch):
    graphs_on(device, monkeypatch)
    advance = TrialRunner.advance

    def spoiling(runner, reply):
        if runner.trial.number == 1 and runner.trainer.step > 10:
            runner.trainer.model[0].weight.data.fill_(torch.nan)
        return advance(runner, reply)

    monkeypatch.setattr(TrialRunner, "advance", spoiling)
    packed = run(tmp_path, device, pack=4)
    assert packed.trials["status"].tolist() == ["finished", "failed", "finished", "finished"]
    assert "finite" in packed.trials["error"][1]
    assert_same_models(packed, alone, [0, 2, 3])


@pytest.mark.parametrize("room", [2, 0])
def test_out_of_memory_shrinks_the_pack_and_fails_only_a_trial_alone(
    room, device, alone, tmp_path, monkeypatch, capsys
):
    holding = set()
    advance = TrialRunner.advance

    def limited(runner, reply):
        holding.discard(runner.trial.number)
        if runner.trainer.step > 10 and len(holding) >= room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        report = advance(runner, reply)
        if not runner.trainer.done:
            holding.add(runner.trial.number)
        return report

    monkeypatch.setattr(TrialRunner, "advance", limited)
    if not room:
        with pytest.raises(ps.SweepError, match=r"(?s)failed alike.*out of memory"):
            run(tmp_path, device, pack=4)
        return
    packed = run(tmp_path, device, pack=4, **{"limits.checkpoint_seconds": 1e-9})
    assert "Packs now hold up to 2" in capsys.readouterr().err
    assert packed.trials["resumed_from"].max() > 0
    assert_same_models(packed, alone)


def test_adaptive_placement_hands_a_pack_its_rounds(device, turns, tmp_path):
    front = run(tmp_path, device, pack=True, values=FOUR_RAYS | {"rays": 8, "placement": "adaptive"})
    assert front.trials["status"].tolist() == ["finished"] * 8
    order = [runner.trial.number for runner in turns]
    assert order[order.index(3) :][:6] == [3, 4, 5, 6, 7, 3]


def test_what_cannot_be_packed_or_divided_is_refused():
    with pytest.raises(ps.InputError, match="pack is for trials that share a GPU"):
        read_job(job(resources={"gpus": 2, "pack": True}))
    problem = factories.regression()
    with pytest.raises(ps.InputError, match="256 rows do not divide among 3 GPUs"):
        require_fit(read_job(job(resources={"gpus": 3}))[0], problem)
    problem.train = DataLoader(TensorDataset(*problem.train))
    with pytest.raises(ps.InputError, match="one DataLoader"):
        require_fit(read_job(job(resources={"pack": 2}))[0], problem)
