"""Data-parallel training, on two processes with gloo."""

import torch
from torch import nn

from paretosweep.methods.ray import Ray
from paretosweep.training import weights
from paretosweep.training.loop import Trainer
from paretosweep.training.ranks import ALONE
from paretosweep.training.settings import Settings
from paretosweep.worker.group import join_group
from tests.training.parts import MODELS, PREFERENCE, QUICK, embedded, mlp, problem_of
from tests.training.steps import two_languages


def start(model, ranks, **settings):
    trainer = Trainer(
        problem_of(model), Settings(**QUICK | {"steps": 24, "eval_every": 8} | settings), "cpu", ranks=ranks
    )
    trainer.aim(Ray.of(PREFERENCE))
    return trainer


def outcome(trainer):
    trainer.run()
    return [point["alpha"]["a"] for point in trainer.curve], dict(trainer.model.named_parameters())


def noisy():
    return mlp(nn.BatchNorm1d(16), nn.Dropout(0.1))


def with_a_step(ranks):
    trainer = Trainer(two_languages(), Settings(steps=24, batch_size=16, lr=0.1), "cpu", ranks=ranks)
    trainer.aim(Ray.of({"new": 1, "old": 1}))
    trainer.run()
    return trainer.curve[-1]["val"]


def outcomes(ranks):
    found = {
        "plain": outcome(start(MODELS["in place"], ranks, accumulate=2, clip=1.0)),
        "sparse": outcome(start(embedded, ranks)),
        "noisy": outcome(start(noisy, ranks, average=True)),
        "step": with_a_step(ranks),
    }
    first = start(noisy, ranks, average=True)
    while first.step < 11:
        first.run(seconds=0 if ranks.rank == 0 else 100)  # their clocks differ
    checkpoint = ranks.first(weights.pack(first.state_dict()))
    second = start(noisy, ranks, average=True)
    second.load_state_dict(weights.unpack(checkpoint, "the checkpoint"))
    return found | {"resumed": outcome(second)}


def rank_main(rank, folder):
    torch.set_num_threads(1)
    torch.save(outcomes(join_group(rank, 2, folder / "meeting", seconds=120)), folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def test_ranks_share_alpha_and_weights_equal_one_process_and_resume_exactly(tmp_path):
    torch.multiprocessing.spawn(rank_main, (tmp_path,), nprocs=2)
    first = torch.load(tmp_path / "0.pt")
    torch.testing.assert_close(torch.load(tmp_path / "1.pt"), first, atol=0, rtol=0)
    torch.testing.assert_close(first["resumed"], first["noisy"], atol=0, rtol=0)
    alone = outcomes(ALONE)
    for name in ("plain", "sparse"):
        torch.testing.assert_close(first[name], alone[name], atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(first["step"], alone["step"], atol=0, rtol=0.03)  # ranks differ in their tokens
