"""Small problems for the tests' jobs."""

import collections
import dataclasses
import os
import time
from pathlib import Path
from typing import ClassVar

import torch
from torch import nn

import paretosweep as ps
from paretosweep.problems import vlmop2
from paretosweep.training.trees import tensors


class Point(nn.Module):
    def __init__(self, n):
        super().__init__()
        self.x = nn.Parameter(0.1 * torch.randn(n, dtype=torch.float64))

    def forward(self):
        return self.x


def bowls(names=("a", "b"), apart=1.0):
    """Squared distances to the unit vectors. The Pareto set is the simplex between them."""
    centres = apart * torch.eye(len(names))

    def losses(x, _):
        return dict(zip(names, (x - centres).square().sum(1), strict=True))

    def metrics(x, _):
        return {"score": -float((x - centres[0]).norm())}

    return ps.Problem(model=lambda: Point(len(names)), losses=losses, metrics=metrics)


def shifted_vlmop2(scale=1.0, shift=0.0):
    problem = vlmop2.problem()
    plain = problem.losses
    problem.losses = lambda x, _: {"f1": plain(x, None)["f1"], "f2": plain(x, None)["f2"] * scale + shift}
    return problem


def islands():
    """The front is x against 1 − x, but for a bump that cuts out its middle."""

    def losses(x, _):
        t = (x[0] * 4).sigmoid()
        return {"a": t, "b": 1 - t + 0.8 * torch.exp(-(((t - 0.5) / 0.1) ** 2))}

    return ps.Problem(model=lambda: Point(1), losses=losses)


def regression(width=4, rows=512, norm=False, frozen=False, pause=0.0, seed=0, log=None, scale=1.0):
    """Two targets through a bottleneck, with dropout, so that the random state matters."""
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(3 * rows, 6, generator=generator)
    y = torch.stack([x[:, 0] + x[:, 1].sin(), x[:, 0] - x[:, 2]], dim=1) + 0.1 * torch.randn(
        3 * rows, 2, generator=generator
    )
    train, val, test = zip(x.split(rows), y.split(rows), strict=True)
    if log:
        with open(log, "a") as file:
            print(os.getpid(), file=file)

    def model():
        first = nn.Linear(6, 4 * width).requires_grad_(not frozen)
        middle = nn.BatchNorm1d(4 * width) if norm else nn.Identity()
        return nn.Sequential(first, middle, nn.Tanh(), nn.Dropout(0.05), nn.Linear(4 * width, 1), nn.Linear(1, 2))

    def losses(output, target):
        if pause:
            time.sleep(pause)
        errors = (output - target).square().mean(0)
        return {"a": errors[0], "b": errors[1] * scale}

    def metrics(output, target):
        return {"mae": (output - target).abs().mean(), "threads": torch.get_num_threads()}

    return ps.Problem(model=model, train=train, val=val, test=test, losses=losses, metrics=metrics)


def troubled(marker=None):
    """Bowls in which a trial's fate depends on where its ray leads it."""
    problem = bowls()
    plain = problem.losses

    def losses(x, _):
        values = plain(x, None)
        place = float(x.detach()[0] - x.detach()[1])
        if abs(float(x.detach().sum()) - 1) < 1e-3:  # on the front
            if place > 0.75:
                raise MemoryError("no room, near postgresql://ann:hunter2@db/x")
            if 0.45 < place < 0.55:
                values["b"] = values["b"] * float("nan")
            if -0.55 < place < -0.45 and not Path(marker).exists():
                Path(marker).touch()
                os._exit(1)
            if place < -0.75:
                time.sleep(1000)
        return values

    problem.losses = losses
    return problem


def breaks_later():
    problem = bowls()
    calls = []
    plain = problem.losses

    def losses(x, _):
        calls.append(1)
        return plain(x, None) if len(calls) < 20 else {}["late"]

    problem.losses = losses
    return problem


def faulty(fault):
    problem = bowls()
    plain = problem.losses
    spoil = {
        "detached": torch.detach,
        "vector": lambda loss: loss.repeat(3),
        "float": lambda loss: loss.item(),
    }
    if fault in spoil:
        problem.losses = lambda x, _: plain(x, None) | {"b": spoil[fault](plain(x, None)["b"])}
    elif fault == "shared":
        point = Point(2)
        problem.model = lambda: point
    elif fault == "batch mean":
        problem = regression(rows=2000)
        model = problem.model
        problem.model = lambda: nn.Sequential(nn.BatchNorm1d(6, track_running_stats=False), model())
    elif fault == "file":
        open("absent.csv").close()
    return None if fault == "none" else problem


@dataclasses.dataclass
class HeadOutputs:
    a: torch.Tensor
    b: torch.Tensor


class TwoHeads(nn.Module):
    FORMS: ClassVar = {
        "tuple": lambda a, b: (a, b),
        "dict": lambda a, b: {"a": a, "b": b},
        "dataclass": HeadOutputs,
        "named tuple": collections.namedtuple("Outputs", "a b"),
        "nested": lambda a, b: {"heads": [a, b], "unused": None},
    }

    def __init__(self, form):
        super().__init__()
        self.linear = nn.Linear(4, 2)
        self.form = form

    def heads(self, inputs):
        return self.linear(inputs["x"]).unbind(-1)

    def forward(self, inputs):
        return self.FORMS[self.form](*self.heads(inputs))


def two_heads(form):
    """Sequences in a dict go in, and two outputs in the given form come out."""
    x = torch.randn(64, 3, 4)

    def losses(output, target):
        return {name: (head - target).square().mean() for name, head in zip("ab", tensors(output), strict=True)}

    rows = ({"x": x}, x[..., 0])
    return ps.Problem(model=lambda: TwoHeads(form), train=rows, val=rows, losses=losses)


def with_credentials(password, connection="", fails=False):
    """Bowls that need the right password, and that show it wherever they can."""
    if password != os.environ["EXPECTED_PASSWORD"]:
        raise PermissionError(f"wrong password {password}")
    problem = bowls()
    plain = problem.losses
    problem.notes = [f"Connected with {password} to {connection}"]

    def losses(x, _):
        if fails and x[0] > 0.9:
            raise ConnectionError(f"{connection} refused {password}")
        return plain(x, None)

    problem.losses = losses
    return problem


def agreeing(val_rows):
    """Two noisy measurements of one quantity."""
    x = torch.randn(2000 + val_rows, 2)
    y = x[:, :1] + 0.5 * torch.randn(len(x), 2)

    def losses(output, target):
        return dict(zip("ab", (output - target).square().mean(0), strict=True))

    return ps.Problem(
        model=lambda: nn.Linear(2, 1), train=(x[:2000], y[:2000]), val=(x[2000:], y[2000:]), losses=losses
    )


def loans(rows, seed, minority=0.4):
    generator = torch.Generator().manual_seed(seed)
    group = torch.rand(rows, generator=generator) < minority
    x = torch.randn(rows, 3, generator=generator)
    x[:, 0] += 1.5 * group
    repaid = x[:, 0] + x[:, 1] + 0.5 * torch.randn(rows, generator=generator) > 1.2
    return x, {"repaid": repaid.float(), "group": group}


def group_gap(rates, group):
    return (rates[group].mean() - rates[~group].mean()).abs()


def lending(calibration_rows=4000, test_seed=2, calibration_seed=3):
    """Accuracy against the gap between two groups' approval rates."""

    def losses(output, target):
        error = nn.functional.binary_cross_entropy_with_logits(output[:, 0], target["repaid"])
        return {"error": error, "soft_gap": group_gap(output[:, 0].sigmoid(), target["group"])}

    def metrics(output, target):
        approved = (output[:, 0] > 0).float()
        return {"accuracy": (approved == target["repaid"]).float().mean(), "gap": group_gap(approved, target["group"])}

    return ps.Problem(
        model=lambda: nn.Linear(3, 1),
        train=loans(4000, seed=0),
        val=loans(2000, seed=1),
        test=loans(500, seed=test_seed),
        calibration=loans(calibration_rows, seed=calibration_seed) if calibration_rows else None,
        losses=losses,
        metrics=metrics,
    )


def breaks_its_gpu():
    """Bowls in which the rays that favour `a` meet a CUDA error, after which the process cannot use the device."""
    problem = bowls()
    plain = problem.losses

    def raise_again():
        raise RuntimeError("CUDA error: device-side assert triggered")

    def losses(x, _):
        if torch.cuda.synchronize.__name__ == "raise_again":
            raise_again()
        if x.requires_grad and x[0] > 0.7:
            torch.cuda.is_initialized = lambda: True
            torch.cuda.synchronize = raise_again
            raise RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED")
        return plain(x, None)

    problem.losses = losses
    return problem


def troubled_rank(marker):
    """Bowls whose second rank dies once, and raises where a ray leads close to the first centre."""
    problem = bowls()
    plain = problem.losses
    calls = []

    def losses(x, _):
        if torch.distributed.is_initialized() and torch.distributed.get_rank() == 1:
            calls.append(1)
            if len(calls) == 10 and not Path(marker).exists():
                Path(marker).touch()
                os._exit(1)
            if x[0] > 0.85 and x[1] < 0.15:
                raise ValueError("only on the second rank")
        return plain(x, None)

    problem.losses = losses
    return problem


def dies_once(marker):
    """A regression whose process dies in the middle of its first sweep."""
    problem = regression(norm=True)
    plain = problem.losses
    calls = []

    def losses(output, target):
        calls.append(1)
        if len(calls) == 100 and not Path(marker).exists():
            Path(marker).touch()
            os._exit(1)
        return plain(output, target)

    problem.losses = losses
    return problem


def lending_by_metrics():
    problem = lending()
    problem.front = {"accuracy": "max", "gap": "min"}
    return problem
