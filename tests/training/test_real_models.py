"""What real models do to gradient-aware methods. Each case runs damped steps and Gram steps."""

import copy
import gc
import shutil
import socket
import warnings

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.checkpoint import checkpoint

import paretosweep as ps
from paretosweep.methods import METHODS, method_class
from paretosweep.methods.jacobian import Jacobian

PREFERENCE = {"a": 1, "b": 2}
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")),
]


def rows(count=256, seed=0):
    x = torch.randn(count, 8, generator=torch.Generator().manual_seed(seed))
    return x, torch.stack([x[:, 0] + x[:, 1], x[:, 0] - x[:, 2]], dim=1)


def losses(output, target):
    return dict(zip("ab", (output - target).square().mean(0), strict=True))


def mlp(*middle):
    return nn.Sequential(nn.Linear(8, 16), *middle, nn.Linear(16, 2))


class Custom(nn.Module):
    def __init__(self, forward, **modules):
        super().__init__()
        self.parts, self.run = nn.ModuleDict(modules), forward

    def forward(self, x):
        return self.run(self.parts, x)


def tied():
    model = mlp(nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 16))
    model[3].weight = model[1].weight
    return model


def checkpointed(reentrant):
    return Custom(
        lambda m, x: checkpoint(m.rest, m.first(x), use_reentrant=reentrant),
        first=nn.Linear(8, 8),
        rest=mlp(nn.Tanh()),
    )


def embedded():
    def forward(m, x):
        return m.head(x) + m.table((x[:, 0] > 0).long())

    return Custom(forward, head=mlp(), table=nn.Embedding(50, 2, sparse=True))


MODELS = {
    "batch norm": lambda: mlp(nn.BatchNorm1d(16), nn.ReLU()),
    "dropout": lambda: mlp(nn.Dropout(0.1)),
    "in place": lambda: mlp(nn.ReLU(inplace=True)),
    "lstm": lambda: Custom(
        lambda m, x: m.head(m.lstm(x.view(-1, 2, 4))[0].flatten(1)),
        lstm=nn.LSTM(4, 8, batch_first=True),
        head=nn.Linear(16, 2),
    ),
    "checkpointing": lambda: checkpointed(False),
    "reentrant checkpointing": lambda: checkpointed(True),
    "frozen": lambda: mlp(nn.Linear(16, 16).requires_grad_(False)),
    "unused": lambda: Custom(lambda m, x: m.used(x), used=mlp(), idle=nn.Linear(3, 3)),
    "tied": tied,
    "sparse": embedded,
    "lazy": lambda: nn.Sequential(nn.LazyLinear(16), nn.Linear(16, 2)),
}


def fit(model, steps=120, **settings):
    problem = ps.Problem(model=model, train=rows(), val=rows(seed=1), losses=losses)
    return ps.train(problem, PREFERENCE, **{"steps": steps, "batch_size": 32, "lr": 0.03, "device": "cpu"} | settings)


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODELS)
def test_the_model_learns_both_tasks(name, device):
    assert max(fit(MODELS[name], clip=5.0, device=device).val.values()) < 0.3  # from about 2


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"dropout", "lazy"}))
def test_a_gram_step_gives_autograds_gradient_and_gram_matrix(name):
    torch.manual_seed(0)
    model, (x, y) = MODELS[name](), rows(32)
    flat = []
    for task in "ab":
        twin = copy.deepcopy(model)
        losses(twin(x), y)[task].backward()
        flat.append(
            torch.cat([(0 * p if p.grad is None else p.grad.to_dense()).detach().flatten() for p in twin.parameters()])
        )
    g, optimizer = torch.stack(flat), torch.optim.SGD(model.parameters(), 0.1)
    jacobian = Jacobian([optimizer], 2, 1.0)
    jacobian.add(dict(enumerate(losses(model(x), y).values())), 1.0)
    assert jacobian.grams()[0] == pytest.approx((g @ g.T).numpy(), rel=1e-4)
    xwc = ps.XWCMGDA(optimizer, PREFERENCE, floor=0.2)
    xwc.backward(losses(model(x), y))
    got = torch.cat([(0 * p if p.grad is None else p.grad.to_dense()).detach().flatten() for p in model.parameters()])
    torch.testing.assert_close(got, torch.tensor(xwc.weights).float() @ g)


def test_batch_norm_counts_each_step_once():
    result = fit(MODELS["batch norm"], steps=40)
    assert result.model[1].num_batches_tracked == result.best_step


def test_parameter_groups_keep_their_own_rates():
    def groups(model):
        return [{"params": model[0].parameters(), "lr": 0.0}, {"params": model[1].parameters()}]

    problem = ps.Problem(model=mlp, train=rows(), val=rows(seed=1), losses=losses, parameters=groups)
    result = ps.train(problem, PREFERENCE, steps=150, batch_size=32, lr=0.05, device="cpu")
    torch.manual_seed(0)
    assert torch.equal(result.model[0].weight, mlp()[0].weight)
    assert max(result.val.values()) < 0.3


def test_a_compiled_model_trains_like_the_plain_one():
    class Compiled(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = torch.compile(mlp(nn.LayerNorm(16), nn.Tanh()), backend="aot_eager")

        def forward(self, x):
            return self.inner(x)

    assert fit(Compiled, 40).val == pytest.approx(fit(lambda: mlp(nn.LayerNorm(16), nn.Tanh()), 40).val, rel=1e-3)


@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")
@pytest.mark.parametrize("device", DEVICES)
def test_the_compile_setting(device):
    assert max(fit(mlp, compile=True, device=device).val.values()) < 0.1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_autocast_with_normalisation_layers(precision, device):
    result = fit(lambda: mlp(nn.BatchNorm1d(16), nn.LayerNorm(16)), precision=precision, clip=5.0, device=device)
    assert max(result.val.values()) < 0.4


def loop(model, batches, method="xwc-mgda", scaler=None, accumulate=1, spoil=None, **options):
    """An own loop. Returns α after each step."""
    optimizer, alphas = torch.optim.SGD(model.parameters(), 0.05), []
    built = method_class(method)(
        optimizer, PREFERENCE, steps=len(batches), scaler=scaler, accumulate=accumulate, **options
    )
    for step, (x, y) in enumerate(batches):
        optimizer.zero_grad()
        for part, target in zip(x.chunk(accumulate), y.chunk(accumulate), strict=True):
            values = losses(model(part), target)
            built.backward(spoil(step, values) if spoil else values)
        scaler.step(optimizer) if scaler else optimizer.step()
        scaler.update() if scaler else None
        alphas.append(built.alpha["a"])
    return alphas


def twins():
    torch.manual_seed(0)
    model = mlp(nn.Tanh())
    return model, copy.deepcopy(model), [rows(32, seed) for seed in range(30)]


def test_alpha_does_not_depend_on_the_scalers_scale():
    plain, scaled, batches = twins()
    assert loop(scaled, batches, scaler=torch.amp.GradScaler("cpu", 2.0**20)) == pytest.approx(
        loop(plain, batches), abs=1e-5
    )
    torch.testing.assert_close(scaled.state_dict(), plain.state_dict())


@pytest.mark.parametrize("method", METHODS)
def test_overflowed_steps_are_skipped(method):
    model, untouched, batches = twins()
    alphas = loop(model, [(x, 1e3 * y) for x, y in batches[:3]], method, torch.amp.GradScaler("cpu", 2.0**127))
    torch.testing.assert_close(model.state_dict(), untouched.state_dict())
    assert torch.tensor(alphas).isfinite().all()


@pytest.mark.parametrize("method", METHODS)
def test_accumulation_equals_the_large_batch(method):
    large, small, batches = twins()
    loop(large, batches, method)
    loop(small, batches, method, accumulate=4)
    torch.testing.assert_close(small.state_dict(), large.state_dict(), atol=1e-4, rtol=1e-3)


def test_clipping_bounds_the_step():
    moved = fit(mlp, steps=1, optimizer="sgd", lr=1.0, clip=0.01).model
    torch.manual_seed(0)
    change = nn.utils.parameters_to_vector(moved.parameters()) - nn.utils.parameters_to_vector(mlp().parameters())
    assert change.norm().item() == pytest.approx(0.01, rel=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_an_absent_loss_is_skipped(method):
    model, before, batches = twins()
    loop(model, batches, method, spoil=lambda _, values: {"a": values["a"]})
    assert torch.equal(model[2].weight[1], before[2].weight[1])
    assert not torch.equal(model[2].weight[0], before[2].weight[0])


def test_an_absent_loss_is_not_taken_as_solved():
    model, _, batches = twins()
    alphas = loop(model, batches, spoil=lambda step, v: {"a": v["a"]} | ({"b": v["b"] + 5} if step % 4 == 0 else {}))
    assert max(alphas[10:]) < 0.5


def test_one_bad_batch_is_survived_and_a_lasting_one_is_named():
    model, _, batches = twins()
    loop(model, batches, spoil=lambda step, v: v | {"b": v["b"] * (float("nan") if step in (0, 20) else 1)})
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    with pytest.raises(ps.TrainingError, match="The loss 'b' has not been finite"):
        loop(model, 3 * batches, spoil=lambda _, v: v | {"b": v["b"] / 0})


def test_memory_stays_flat():
    counts = []

    def count(step, values):
        if step in (100, 500):
            gc.collect()
            counts.append(sum(issubclass(type(thing), torch.Tensor) for thing in gc.get_objects()))
        return values

    loop(mlp(), [rows(16)] * 501, spoil=count, damping=True)
    assert counts[1] <= counts[0] + 4


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_ordinary_steps_do_not_wait_for_the_device():
    model, (x, y) = mlp().cuda(), (part.cuda() for part in rows())
    optimizer, waits = torch.optim.Adam(model.parameters(), fused=True), 0
    xwc = ps.XWCMGDA(optimizer, PREFERENCE, damping=True)
    for _ in range(400):
        index = torch.randint(len(x), (32,), device="cuda")
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            optimizer.zero_grad()
            xwc.backward(losses(model(x[index]), y[index]))
            optimizer.step()
            torch.cuda.set_sync_debug_mode("default")
        waits += bool(caught)
    assert waits < 100


def rank_main(rank, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    model, _, batches = twins()
    alphas = loop(
        nn.parallel.DistributedDataParallel(model), [(x.chunk(2)[rank], y.chunk(2)[rank]) for x, y in batches]
    )
    torch.save((alphas, model.state_dict()), folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_two_ranks_agree_with_each_other_and_with_one_process(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # loopback
    torch.multiprocessing.spawn(rank_main, (tmp_path,), nprocs=2)
    (first, weights), (second, other_weights) = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    model, _, batches = twins()
    assert first == second
    assert first == pytest.approx(loop(model, batches), abs=1e-3)
    torch.testing.assert_close(weights, other_weights, atol=0, rtol=0)
    torch.testing.assert_close(weights, model.state_dict(), atol=1e-4, rtol=1e-3)
