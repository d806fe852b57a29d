"""The cost of a step, over a plain weighted sum's, beside TorchJD's.

    python -m benchmarks.step_time [--device cuda]

Each contender trains in turns of a few steps, so that a busy moment slows all alike. The plain
loop gets the same batches and the same fused Adam, and never evaluates.
"""

import argparse
import time

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.profiler import profile
from torchjd import aggregation, autojac, scalarization

import paretosweep as ps
from benchmarks.common import show
from paretosweep.methods.ray import Ray
from paretosweep.problems.multi_fashion import lenet
from paretosweep.training.loop import Trainer
from paretosweep.training.settings import Settings

BATCH = 256
TURN = 20  # steps


class Net(nn.Module):
    def __init__(self, trunk, features, m):
        super().__init__()
        self.trunk = trunk
        self.heads = nn.ModuleList(nn.Linear(features, 10) for _ in range(m))

    def forward(self, x):
        features = self.trunk(x)
        return [head(features) for head in self.heads]


def losses(outputs, labels):
    return {str(i): cross_entropy(output, labels[:, i]) for i, output in enumerate(outputs)}


def make_problem(kind, m, device, rows=25_600):
    """Labels come from a random linear teacher, so there is something to learn."""
    torch.manual_seed(0)
    x = torch.randn(rows * 11 // 10, *((1, 36, 36) if kind == "LeNet" else (88,)))
    y = (x.flatten(1) @ torch.randn(x[0].numel(), m * 10)).view(-1, m, 10).argmax(-1)
    x = x.to(device)
    y = y.to(device)

    def model():
        if kind == "LeNet":
            return Net(lenet(), 50, m)
        return Net(nn.Sequential(nn.Linear(88, 60), nn.ReLU(), nn.Linear(60, 25), nn.ReLU()), 25, m)

    return ps.Problem(model=model, train=(x[:rows], y[:rows]), val=(x[rows:], y[rows:]), losses=losses)


def own_loop(problem, device, backward):
    """`backward(model, optimizer)` gives the function that turns a batch into gradients."""
    torch.manual_seed(0)
    model = problem.model().to(device)
    x, y = problem.train
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    gradients = backward(model, optimizer)
    while True:
        for index in torch.randperm(len(x), device=device).split(BATCH):
            optimizer.zero_grad()
            gradients(x.index_select(0, index), y.index_select(0, index))
            optimizer.step()
            yield


def contenders(problem, m, steps, device):
    preference = {str(i): 1 / m for i in range(m)}

    def plain(model, _):
        return lambda x, y: sum(preference[name] * loss for name, loss in losses(model(x), y).items()).backward()

    def ours(model, optimizer):
        xwc = ps.XWCMGDA(optimizer, preference, steps=steps)
        return lambda x, y: xwc.backward(losses(model(x), y))

    def jacobian_descent(aggregator):
        def backward(model, _):
            def gradients(x, y):
                features = model.trunk(x)
                autojac.mtl_backward(list(losses([head(features) for head in model.heads], y).values()), features)
                autojac.jac_to_grad(model.trunk.parameters(), aggregator)

            return gradients

        return backward

    def smooth(model, _):
        scalarizer = scalarization.STCH(mu=0.1)
        return lambda x, y: scalarizer(torch.stack(list(losses(model(x), y).values()))).backward()

    def trainer(average=False, **options):
        loop = Trainer(problem, Settings(steps=steps, batch_size=BATCH, average=average), device)
        loop.aim(Ray.of(preference), options=options)
        while True:
            loop.run(until=loop.step + TURN)
            yield from range(TURN)

    return {
        "plain": own_loop(problem, device, plain),
        "XWCMGDA, own loop": own_loop(problem, device, ours),
        "trainer, with evaluation": trainer(),
        "the same, pulled and averaged": trainer(average=True, pull=0.1),
        "TorchJD smooth Chebyshev": own_loop(problem, device, smooth),
        "TorchJD MGDA": own_loop(problem, device, jacobian_descent(aggregation.MGDA())),
        "TorchJD UPGrad": own_loop(problem, device, jacobian_descent(aggregation.UPGrad())),
    }


def step_times(kind, m, steps, device):
    problem = make_problem(kind, m, device)
    for loop in contenders(problem, m, steps, device).values():  # warm up
        next(loop)
    loops = contenders(problem, m, steps, device)
    seconds = {name: [] for name in loops}
    for turn in range(steps // TURN):
        for name, loop in loops.items():
            if name in ("TorchJD MGDA", "TorchJD UPGrad") and turn % 10:  # all their steps cost the same
                continue
            began = time.perf_counter()
            for _ in range(TURN):
                next(loop)
            if device == "cuda":
                torch.cuda.synchronize()
            seconds[name].append((time.perf_counter() - began) / TURN)
    mean = {name: sum(times) / len(times) for name, times in seconds.items()}
    plain = mean.pop("plain")
    return {"model": kind, "m": m, "plain, ms": 1000 * plain} | {name: round(t / plain, 2) for name, t in mean.items()}


def peak_bytes(loop, device):
    with profile(profile_memory=True) as trace:
        for _ in range(12):
            next(loop)
    events = [e for e in trace.profiler.kineto_results.events() if e.name() == "[memory]"]
    events = [e for e in events if e.device_type().name.lower() == device]
    return int(torch.tensor([e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())]).cumsum(0).max())


def memory(m, device):
    """On a model whose weights outweigh its activations, in units of one gradient."""
    problem = make_problem("MLP", m, device, rows=2560)
    problem.model = lambda: Net(nn.Sequential(nn.Linear(88, 2048), *(nn.Linear(2048, 2048) for _ in range(4))), 2048, m)
    size = sum(p.nbytes for p in problem.model().parameters())
    loops = contenders(problem, m, 1000, device)
    plain = peak_bytes(loops["plain"], device)
    ours = peak_bytes(loops["XWCMGDA, own loop"], device)
    return {"m": m, "growth of peak memory, in gradients": round((ours - plain) / size, 2)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=1000)
    options = parser.parse_args()
    torch.set_num_threads(1)
    cases = [
        ("MLP", 2, 2 * options.steps),
        ("MLP", 8, 2 * options.steps),
        ("LeNet", 2, options.steps),
        ("LeNet", 8, options.steps),
    ]
    show("Mean step time over a plain weighted sum's", [step_times(*case, options.device) for case in cases])
    show("Memory", [memory(m, options.device) for m in (2, 8)])
