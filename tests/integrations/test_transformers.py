import pytest
import torch

from tests.integrations.parts import BATCH, CLIP, LR, PREFERENCE, Network, assert_same, batches_of, own_loop, rows, step

pytest.importorskip("accelerate")
transformers = pytest.importorskip("transformers")
from paretosweep.integrations.transformers import XWCMGDATrainer  # noqa: E402


class InOrder(XWCMGDATrainer):
    def _get_train_sampler(self, *_):
        return torch.utils.data.SequentialSampler(self.train_dataset)


def trainer_of(folder, items, val=None, **settings):
    defaults = {"num_train_epochs": 1, "save_strategy": "no", "disable_tqdm": True, "report_to": "none"}
    arguments = transformers.TrainingArguments(
        folder,
        use_cpu=True,
        per_device_train_batch_size=BATCH,
        learning_rate=LR,
        lr_scheduler_type="constant",
        optim="adamw_torch",
        max_grad_norm=CLIP,
        **defaults | settings,
    )
    return InOrder(Network(), arguments, train_dataset=items, eval_dataset=val, step=step, preference=PREFERENCE)


@pytest.mark.parametrize(("accumulate", "half"), [(1, True), (1, False), (3, False)])
def test_the_trainer_trains_as_our_own_loop(accumulate, half, tmp_path):
    items = rows(BATCH * 48)
    trainer = trainer_of(tmp_path, items, gradient_accumulation_steps=accumulate, bf16=half)
    trainer.train()
    assert_same(trainer.model, trainer.xwc, own_loop(batches_of(items), accumulate, half))


def test_evaluation_steers_and_a_checkpoint_resumes(tmp_path):
    items = rows(BATCH * 40)
    val = rows(30, seed=1)
    (whole_val,) = batches_of(val, 30)
    expected = own_loop(batches_of(items), val=whole_val, val_every=20)
    every_20 = {"eval_strategy": "steps", "eval_steps": 20, "save_strategy": "steps", "save_steps": 20}
    for checkpoint in (None, str(tmp_path / "checkpoint-20")):
        trainer = trainer_of(tmp_path, items, val, **every_20)
        trainer.train(checkpoint)
        assert_same(trainer.model, trainer.xwc, expected)
    assert trainer.evaluate()["eval_b"] == pytest.approx(step(trainer.model, whole_val)["b"].item(), 1e-5)
