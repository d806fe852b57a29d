import re

import pytest
import torch
from torch.utils.data import DataLoader

import paretosweep as ps
from tests.conftest import ROOT
from tests.integrations.parts import BATCH, CLIP, LR, PREFERENCE, Network, assert_same, batches_of, own_loop, rows, step

lightning = pytest.importorskip("lightning")
from paretosweep.integrations.lightning import XWCMGDACallback  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


class Existing(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = Network()

    def training_step(self, batch, batch_idx):
        losses = step(self.network, batch)
        self.log_dict(losses)
        return losses["a"] + losses["b"]

    def validation_step(self, batch):
        self.log_dict({f"val_{name}": loss for name, loss in step(self.network, batch).items()}, batch_size=1)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), LR)


class Steered(Existing):
    def training_step(self, batch, batch_idx):
        return self.xwc.loss(step(self.network, batch))


def fit(items, val=None, checkpoint=None, callbacks=(), **settings):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    callbacks = [XWCMGDACallback(PREFERENCE), *callbacks]
    trainer = lightning.Trainer(
        accelerator="cpu",
        gradient_clip_val=CLIP,
        callbacks=callbacks,
        enable_checkpointing=len(callbacks) > 1,
        **quiet | settings,
    )
    module = Steered()
    trainer.fit(module, DataLoader(items, BATCH), val and DataLoader(val, len(val)), ckpt_path=checkpoint)
    return module


@pytest.mark.parametrize(("accumulate", "precision"), [(1, "32-true"), (3, "32-true"), (1, "bf16-mixed")])
def test_lightning_trains_as_our_own_loop(accumulate, precision):
    items = rows(BATCH * 48)
    module = fit(items, max_epochs=1, accumulate_grad_batches=accumulate, precision=precision)
    assert_same(module.network, module.xwc, own_loop(batches_of(items), accumulate, half=precision != "32-true"))


def test_validation_steers_and_a_checkpoint_resumes(tmp_path):
    items = rows(BATCH * 20)
    val = rows(30, seed=1)
    expected = own_loop(2 * batches_of(items), val=batches_of(val, 30)[0], val_every=20)
    saving = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    whole = fit(items, val, callbacks=[saving], max_epochs=2)
    assert_same(whole.network, whole.xwc, expected)
    resumed = fit(items, val, tmp_path / "epoch=0.ckpt", max_epochs=2)
    assert_same(resumed.network, resumed.xwc, expected)


def test_an_epoch_may_end_in_a_short_step():
    module = fit(rows(BATCH * 7), max_epochs=3, accumulate_grad_batches=3)
    assert module.xwc.step == module.global_step == 9


def test_a_module_is_trained_as_it_is():
    data = {"train": DataLoader(rows(200), 16, shuffle=True), "val": DataLoader(rows(45, seed=1), 16)}
    problem = ps.from_lightning(Existing(), ["a", "b"], metrics=["val_a"], **data)
    result = ps.train(problem, PREFERENCE, steps=200, lr=LR)
    expected = step(result.model.network, *batches_of(rows(45, seed=1), 45))
    assert result.val == pytest.approx({name: expected[name[-1]].item() for name in ("a", "b", "val_a")}, 1e-5)
    assert result.val["a"] > 2 * result.val["b"]


def test_a_name_that_is_not_logged_is_refused():
    problem = ps.from_lightning(Existing, ["a", "losss"], train=rows(20), val=rows(20))
    with pytest.raises(ps.InputError, match=r"neither logs nor returns 'losss'\. Did you mean 'loss'"):
        ps.train(problem, {"a": 1, "losss": 1})
    with pytest.raises(ps.InputError, match="Existing lacks train_dataloader"):
        ps.from_lightning(Existing, ["a", "b"])


def test_the_manual_takes_a_module_to_a_front_in_ten_lines(tmp_path, cli):
    page = (ROOT / "docs/frameworks.md").read_text()
    files = dict(re.findall(r"```\w+\n# (\S+\.\w+)\n(.*?)```", page, re.S))
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (command,) = re.findall(r"^paretosweep (run .*)", page, re.M)
    assert len([line for line in (files["sweep.py"] + files["job.yaml"] + command).splitlines() if line]) <= 10
    cli(*command.split(), "--set", "executor=inline", "--set", "mlflow.enabled=false")
    table = ps.load(tmp_path / "runs/job").table
    assert len(table) >= 3
    assert table["val_sparsity"].max() > 2 * table["val_sparsity"].min()
