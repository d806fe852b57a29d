"""The gradient engine in a loop of one's own: precision, accumulation, optimisers and ranks."""

import copy
import gc
import socket
import warnings

import pytest
import torch
import torch.distributed as dist
from torch import nn

import paretosweep as ps
from paretosweep.methods import METHODS, rule_class
from paretosweep.methods.engine import GradientEngine
from paretosweep.methods.jacobian import Jacobian
from paretosweep.methods.ray import Ray
from tests.training.parts import MODELS, NEEDS_GPU, PREFERENCE, losses, mlp, rows


def loop(model, batches, method="xwc-mgda", scaler=None, accumulate=1, spoil=None, **options):
    """Returns α after each step. `spoil(step, losses)` may replace a batch's losses."""
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    rule = rule_class(method)(Ray.of(PREFERENCE), len(batches), **options)
    engine = GradientEngine(rule, optimizer, scaler=scaler, accumulate=accumulate)
    alphas = []
    for step, (x, y) in enumerate(batches):
        optimizer.zero_grad()
        for part, target in zip(x.chunk(accumulate), y.chunk(accumulate), strict=True):
            values = losses(model(part), target)
            engine.backward(spoil(step, values) if spoil else values)
        if scaler:
            scaler.step(optimizer)
            scaler.update()
        else:
            optimizer.step()
        alphas.append(engine.alpha["a"])
    return alphas


def new_model():
    torch.manual_seed(0)
    return mlp(nn.Tanh())


def new_batches():
    return [rows(32, seed) for seed in range(30)]


def flat_gradient(model):
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in model.parameters()]
    return torch.cat([gradient.flatten() for gradient in gradients])


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"dropout", "lazy"}))
def test_a_gram_step_gives_autograds_gradient_and_gram_matrix(name):
    torch.manual_seed(0)
    model = MODELS[name]()
    x, y = rows(32)
    gradients = []
    for task in "ab":
        twin = copy.deepcopy(model)
        losses(twin(x), y)[task].backward()
        gradients.append(flat_gradient(twin))
    g = torch.stack(gradients)

    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    jacobian = Jacobian([optimizer], 2)
    jacobian.add(dict(enumerate(losses(model(x), y).values())))
    assert jacobian.gram().matrix == pytest.approx((g @ g.T).numpy(), rel=1e-4)
    xwc = ps.XWCMGDA(optimizer, PREFERENCE, floor=0.2)
    xwc.backward(losses(model(x), y))
    torch.testing.assert_close(flat_gradient(model), torch.tensor(xwc.weights).float() @ g)


@pytest.mark.parametrize("optimizer_class", [torch.optim.SGD, torch.optim.Adam, torch.optim.RMSprop])
def test_a_complex_parameter_moves_like_a_pair_of_reals(optimizer_class):
    def end(parameter, as_complex):
        optimizer = optimizer_class([parameter.requires_grad_()], lr=0.02)
        xwc = ps.XWCMGDA(optimizer, PREFERENCE)
        for _ in range(20):
            optimizer.zero_grad()
            z = as_complex(parameter)
            xwc.backward({"a": (z.conj() - 1j).abs().square().sum(), "b": (z - 2).abs().square().sum()})
            optimizer.step()
        return as_complex(parameter).detach()

    start = torch.tensor([0.3 + 0.4j])
    pairs = torch.view_as_real(start).clone()
    torch.testing.assert_close(end(start, lambda z: z), end(pairs, torch.view_as_complex))


class Lion(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {"lr": 0.01, "betas": (0.9, 0.99)})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            fast, slow = group["betas"]
            for parameter in group["params"]:
                mean = self.state[parameter].setdefault("exp_avg", torch.zeros_like(parameter))
                parameter.sub_(parameter.grad.lerp(mean, fast).sign(), alpha=group["lr"])
                mean.lerp_(parameter.grad, 1 - slow)


def adafactor_without_learning_rate(parameters):
    return pytest.importorskip("transformers.optimization").Adafactor(parameters, lr=None)


@pytest.mark.parametrize("make_optimizer", [Lion, adafactor_without_learning_rate])
def test_optimisers_from_outside_torch(make_optimizer):
    model = new_model()
    optimizer = make_optimizer(model.parameters())
    xwc = ps.XWCMGDA(optimizer, PREFERENCE, steps=300)
    for x, y in 10 * new_batches():
        optimizer.zero_grad()
        values = losses(model(x), y)
        xwc.backward(values)
        optimizer.step()
    assert max(values.values()) < 0.3  # from about 2


def test_alpha_does_not_depend_on_the_scalers_scale():
    plain = new_model()
    scaled = new_model()
    alphas = loop(scaled, new_batches(), scaler=torch.amp.GradScaler("cpu", 2.0**20))
    assert alphas == pytest.approx(loop(plain, new_batches()), abs=1e-5)
    torch.testing.assert_close(scaled.state_dict(), plain.state_dict())


@pytest.mark.parametrize("method", METHODS)
def test_overflowed_steps_are_skipped(method):
    model = new_model()
    batches = [(x, 1e3 * y) for x, y in new_batches()[:3]]
    alphas = loop(model, batches, method, torch.amp.GradScaler("cpu", 2.0**127))
    torch.testing.assert_close(model.state_dict(), new_model().state_dict())
    assert torch.tensor(alphas).isfinite().all()


@pytest.mark.parametrize("method", METHODS)
def test_accumulation_equals_the_large_batch(method):
    large = new_model()
    small = new_model()
    loop(large, new_batches(), method)
    loop(small, new_batches(), method, accumulate=4)
    torch.testing.assert_close(small.state_dict(), large.state_dict(), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_an_absent_loss_is_skipped(method):
    model = new_model()
    loop(model, new_batches(), method, spoil=lambda _, values: {"a": values["a"]})
    assert torch.equal(model[2].weight[1], new_model()[2].weight[1])
    assert not torch.equal(model[2].weight[0], new_model()[2].weight[0])


def test_an_absent_loss_is_not_taken_as_solved():
    def rarely_b(step, values):
        if step % 4:
            return {"a": values["a"]}
        return {"a": values["a"], "b": values["b"] + 5}

    assert max(loop(new_model(), new_batches(), spoil=rarely_b)[10:]) < 0.5


def test_a_rare_loss_has_its_gradient_measured_when_it_comes():
    x = torch.zeros(2, requires_grad=True)
    xwc = ps.XWCMGDA(torch.optim.SGD([x], 1e-3), PREFERENCE, damping=True)
    for _ in range(8):
        xwc.backward({"a": x[0] + 1})
    xwc.backward({"a": x[0] + 1, "b": 7 * x[1] + 1})
    assert xwc.state.norms.tolist() == [1, 7]


def test_one_bad_batch_is_survived_and_a_lasting_one_is_named():
    def sometimes_nan(step, values):
        factor = float("nan") if step in (0, 20) else 1
        return values | {"b": values["b"] * factor}

    model = new_model()
    loop(model, new_batches(), spoil=sometimes_nan)
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    with pytest.raises(ps.TrainingError, match="The loss 'b' has not been finite"):
        loop(model, 3 * new_batches(), spoil=lambda _, values: values | {"b": values["b"] / 0})


def test_a_nan_label_neither_spoils_the_weights_nor_lowers_the_scalers_scale():
    batches = new_batches()
    for step in (0, 20):
        batches[step][1][0, 1] = float("nan")
    model = new_model()
    scaler = torch.amp.GradScaler("cpu", 1024.0)
    loop(model, batches, scaler=scaler)
    assert scaler.get_scale() == 1024
    assert all(parameter.isfinite().all() for parameter in model.parameters())


def test_memory_stays_flat():
    counts = []

    def count(step, values):
        if step in (100, 500):
            gc.collect()
            counts.append(sum(issubclass(type(thing), torch.Tensor) for thing in gc.get_objects()))
        return values

    loop(mlp(), [rows(16)] * 501, spoil=count, damping=True)
    assert counts[1] <= counts[0] + 4


@NEEDS_GPU
def test_ordinary_steps_do_not_wait_for_the_device():
    model = mlp().cuda()
    x, y = (part.cuda() for part in rows())
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    xwc = ps.XWCMGDA(optimizer, PREFERENCE, damping=True)
    waits = 0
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
    model = new_model()
    batches = [(x.chunk(2)[rank], y.chunk(2)[rank]) for x, y in new_batches()]
    alphas = loop(nn.parallel.DistributedDataParallel(model), batches)
    torch.save((alphas, model.state_dict()), folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_two_ranks_agree_with_each_other_and_with_one_process(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # loopback
    torch.multiprocessing.spawn(rank_main, (tmp_path,), nprocs=2)
    alphas, weights = torch.load(tmp_path / "0.pt")
    other_alphas, other_weights = torch.load(tmp_path / "1.pt")
    model = new_model()
    assert alphas == other_alphas
    assert alphas == pytest.approx(loop(model, new_batches()), abs=1e-3)
    torch.testing.assert_close(weights, other_weights, atol=0, rtol=0)
    torch.testing.assert_close(weights, model.state_dict(), atol=1e-4, rtol=1e-3)
