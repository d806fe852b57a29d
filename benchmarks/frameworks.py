"""The CPU time of a step in Lightning and in the Hugging Face Trainer, with XWC-MGDA and with a weighted sum."""

import argparse
import tempfile
import time

import lightning
import torch
import transformers
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader

from benchmarks.common import show
from paretosweep.integrations.lightning import XWCMGDACallback
from paretosweep.integrations.transformers import XWCMGDATrainer

PREFERENCE = {"a": 1, "b": 3}
BATCH = 16
WIDTH = 32


class Network(nn.Module):
    """Two outputs from 8 vectors, through an MLP or a transformer layer."""

    def __init__(self, kind):
        super().__init__()
        torch.manual_seed(0)
        if kind == "mlp":
            body = [nn.Flatten(), nn.Linear(8 * WIDTH, 64), nn.ReLU(), nn.Linear(64, 2)]
        else:
            layer = nn.TransformerEncoderLayer(96, 4, 384, batch_first=True)
            body = [nn.Linear(WIDTH, 96), layer, nn.Flatten(), nn.Linear(8 * 96, 2)]
        self.body = nn.Sequential(*body)

    def forward(self, x, y=None):
        return self.body(x)


def step(model, batch):
    output = model(batch["x"])
    return {name: functional.mse_loss(output[:, i], batch["y"][:, i]) for i, name in enumerate(PREFERENCE)}


def weighted_sum(losses):
    return 0.25 * losses["a"] + 0.75 * losses["b"]


class Module(lightning.LightningModule):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def training_step(self, batch, batch_idx):
        losses = step(self.network, batch)
        return self.xwc.loss(losses) if hasattr(self, "xwc") else weighted_sum(losses)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 1e-3)


class WeightedSumTrainer(transformers.Trainer):
    def compute_loss(self, model, inputs, **_):
        return weighted_sum(step(model, inputs))


def in_lightning(network, rows, steered):
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary", "enable_checkpointing"], False)
    callbacks = [XWCMGDACallback(PREFERENCE)] if steered else []
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, callbacks=callbacks, **quiet)
    trainer.fit(Module(network), DataLoader(rows, BATCH))


def in_trainer(network, rows, steered):
    quiet = {"save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True, "report_to": "none"}
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder, use_cpu=True, num_train_epochs=1, per_device_train_batch_size=BATCH, learning_rate=1e-3, **quiet
        )
        if steered:
            XWCMGDATrainer(network, arguments, train_dataset=rows, step=step, preference=PREFERENCE).train()
        else:
            WeightedSumTrainer(network, arguments, train_dataset=rows).train()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    x = torch.randn(BATCH * arguments.steps, 8, WIDTH, generator=torch.Generator().manual_seed(0))
    rows = [{"x": row, "y": row[0, :2] + row[1, :2].sin()} for row in x]
    table = []
    for name, train in {"Lightning": in_lightning, "Trainer": in_trainer}.items():
        train(Network("mlp"), rows[:BATCH], steered=True)  # the first run also imports
        for kind in ("mlp", "transformer"):
            times = {False: [], True: []}
            for steered in [False, True] * arguments.repeats:
                began = time.process_time()
                train(Network(kind), rows, steered)
                times[steered].append(1e3 * (time.process_time() - began) / arguments.steps)
            row = {"loop": name, "model": kind, "weighted sum": min(times[False]), "XWC-MGDA": min(times[True])}
            table.append(row | {"ratio": row["XWC-MGDA"] / row["weighted sum"]})
    show(f"CPU ms a step, over {arguments.steps} steps; the best of {arguments.repeats} runs", table)


if __name__ == "__main__":
    main()
