from pathlib import Path

import pytest

from paretosweep.store.checkpoint_migration import upgrade_trainer_state
from paretosweep.training import weights
from paretosweep.training.loop import Trainer
from paretosweep.training.settings import Settings
from tests import factories

CHECKPOINT = Path(__file__).parents[1] / "stored/format-1-interrupted/checkpoints/00003.safetensors"


def stored_state():
    return weights.unpack(CHECKPOINT.read_bytes(), str(CHECKPOINT))["trainer"]


def test_a_trial_that_the_first_release_stored_resumes_and_lands_on_its_ray():
    trainer = Trainer(factories.bowls(), Settings(steps=60, optimizer="sgd", lr=0.3, eval_every=10), "cpu")
    trainer.load_state_dict(upgrade_trainer_state(stored_state()))
    assert (trainer.step, trainer.best.step, trainer.best.patience_start) == (15, 10, 10)
    assert trainer.best.val == trainer.curve[0]["val"]
    assert trainer.model.x.tolist() == pytest.approx([0.3798, 0.6202], abs=1e-4)
    trainer.run()
    assert trainer.ray.miss(trainer.finish().val) < 1e-3


def test_the_best_checkpoint_of_later_releases_keeps_its_values_and_its_patience():
    state = stored_state()
    state["progress"][-1] |= {"val": {"a": 1.0, "b": 2.0}, "since": 12}
    best = upgrade_trainer_state(state)["best"]
    assert best["val"] == {"a": 1.0, "b": 2.0}
    assert best["patience_start"] == 12


def test_a_current_state_is_left_alone():
    current = upgrade_trainer_state(stored_state())
    assert weights.pack(upgrade_trainer_state(current)) == weights.pack(current)
