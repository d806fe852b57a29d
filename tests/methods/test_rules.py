import json
from pathlib import Path

import numpy as np
import pytest
import torch

import paretosweep as ps
from paretosweep.methods import METHODS, method_options, rule_class
from paretosweep.methods.engine import GradientEngine
from paretosweep.methods.ray import Ray
from paretosweep.problems import vlmop2
from tests import factories
from tests.methods.test_subproblem import KINDS, cone_optimum, gradients
from tests.oracles import noisy_vlmop2, vlmop2_front, vlmop2_target

EXACT = {"steps": 300, "optimizer": "sgd", "lr": 0.5}


def linear_step(method, g, values, preference, **options):
    """The engine and its gradient, for losses with these values and gradients."""
    x = torch.zeros(len(g), dtype=torch.float64, requires_grad=True)
    names = list(map(str, range(len(values))))
    ray = Ray.of(dict(zip(names, preference, strict=True)))
    engine = GradientEngine(rule_class(method)(ray, **options), torch.optim.SGD([x], 0.1))
    engine.backward(dict(zip(names, x @ torch.tensor(g) + torch.tensor(values), strict=True)))
    return engine, x.grad.numpy()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_method_gives_a_finite_step_whatever_the_order_of_objectives(method, kind):
    rng = np.random.default_rng(1)
    g = gradients(kind, 4, rng)
    values = np.array([0.0, -1.0, 2.0, 0.5])
    r = rng.uniform(0.1, 1, 4)
    engine, step = linear_step(method, g, values, r)
    assert np.isfinite(step).all()
    assert np.isfinite(list(engine.alpha.values())).all()
    if kind in ("random", "badly scaled"):
        _, reversed_step = linear_step(method, g[:, ::-1].copy(), values[::-1].copy(), r[::-1])
        assert reversed_step == pytest.approx(step, rel=1e-4, abs=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_descends_with_64_objectives(method):
    names = [f"loss {i}" for i in range(64)]
    lr = 0.2 * 64 if method == "smooth-chebyshev" else 0.2  # its weights sum to 1/64
    settings = {"steps": 10, "optimizer": "sgd", "lr": lr}
    result = ps.train(factories.bowls(names), dict.fromkeys(names, 1), method=method, **settings)
    assert max(result.val[name] for name in names) < 1.3  # from about 2, and 63/64 at best


def test_options_are_the_keyword_arguments_of_a_rule():
    assert method_options("wc-mgda") == {"floor", "min_share", "u", "damping", "steer", "guard", "pull"}
    assert method_options("pmtl") == {"sectors"}
    assert method_options("mgda") == set()


def test_a_state_that_an_earlier_release_saved_resumes_as_it_did_there():
    saved = json.loads(Path(__file__).with_name("xwc_mgda_0.3.0.json").read_text())
    x = torch.zeros(2, requires_grad=True)
    xwc = ps.XWCMGDA(torch.optim.SGD([x], 0.1), {"a": 1, "b": 4}, steps=100, damping=True)
    xwc.load_state_dict(saved["state"])
    for _ in range(20):
        xwc.backward({"a": (x - 1).square().sum(), "b": (x + 1).square().sum()})
    assert xwc.step == 27
    assert xwc.alpha == pytest.approx(saved["alpha_20_steps_later"], rel=1e-9)


@pytest.mark.parametrize("options", [{}, {"u": 0.05}])
def test_an_exact_step_is_the_published_subproblem(options):
    rng = np.random.default_rng(2)
    g = 0.3 * rng.normal(size=(10, 3))
    values = np.array([1.0, 0.66, 0.41])
    r = np.array([0.2, 0.3, 0.5])
    engine, step = linear_step("xwc-mgda", g, values, r, floor=0.01, **options)
    alpha = np.array(list(engine.alpha.values()))
    u = options.get("u", 0.1 * np.linalg.norm(step))  # the length of the step that SGD is about to take
    assert alpha == pytest.approx(cone_optimum(r * values, g * r, u, 0.01), abs=1e-3)
    assert step / np.linalg.norm(step) == pytest.approx(g @ (r * alpha) / np.linalg.norm(g @ (r * alpha)))


def test_smooth_chebyshev_and_the_weighted_sum_follow_their_formulas():
    g = np.eye(2)
    values = np.array([1.0, 0.5])
    r = np.array([0.25, 0.75])
    soft = np.exp(r * values / 0.1)
    assert linear_step("smooth-chebyshev", g, values, r)[1] == pytest.approx(r * soft / soft.sum())
    assert linear_step("weighted-sum", g, values, 4 * r)[1] == pytest.approx(r)


@pytest.mark.parametrize(("r", "b"), [(0.01, 0), (0.3, 0), (0.99, 0), (0.1, 0.8), (0.6, 0.8)])
@pytest.mark.parametrize(("optimizer", "lr"), [(torch.optim.SGD, 0.3), (torch.optim.Adam, 0.02)])
def test_an_own_loop_lands_on_the_ray_of_a_concave_front(r, b, optimizer, lr):
    torch.manual_seed(0)
    problem = vlmop2.problem()
    model = problem.model().float()
    optimizer = optimizer(model.parameters(), lr)
    xwc = ps.XWCMGDA(optimizer, {"f1": r, "f2": 1 - r}, {"f1": b, "f2": b})
    for _ in range(300):
        optimizer.zero_grad()
        losses = problem.losses(model(), None)
        xwc.backward(losses)
        optimizer.step()
    assert [loss.item() for loss in losses.values()] == pytest.approx(vlmop2_target(r, b), abs=1e-4)


@pytest.mark.parametrize(("method", "within"), [("wc-mgda", 1e-4), ("epo", 0.03), ("pmtl", 0.25)])
def test_rivals_end_near_the_ray(method, within):
    val = ps.train(vlmop2.problem(), {"f1": 0.3, "f2": 0.7}, method=method, **EXACT).val
    assert list(val.values()) == pytest.approx(vlmop2_target(0.3), abs=within)


def test_smooth_chebyshev_ends_at_the_minimum_of_its_own_scalar():
    front = vlmop2_front(np.linspace(-1, 1, 100_001)).T
    best = front[np.exp(front * [0.3, 0.7] / 0.02).sum(axis=1).argmin()]
    result = ps.train(
        vlmop2.problem(), {"f1": 0.3, "f2": 0.7}, method="smooth-chebyshev", options={"mu": 0.02}, **EXACT
    )
    assert list(result.curve[-1]["val"].values()) == pytest.approx(best, abs=1e-4)


def test_three_objectives_hit_a_known_point():
    target = torch.tensor([0.5, 0.3, 0.2])
    values = {name: loss.item() for name, loss in factories.bowls("abc").losses(target, None).items()}
    val = ps.train(factories.bowls("abc"), {name: 1 / value for name, value in values.items()}, **EXACT).val
    assert [val[name] for name in "abc"] == pytest.approx(list(values.values()), abs=1e-5)


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1e-6, 0), (1, -5), (1e6, -3e6)])
def test_scales_and_signs_of_the_losses_do_not_matter(scale, shift):
    val = ps.train(factories.shifted_vlmop2(scale, shift), {"f1": 0.3, "f2": 0.7 / scale}, {"f2": shift}, **EXACT).val
    assert [val["f1"], (val["f2"] - shift) / scale] == pytest.approx(vlmop2_target(0.3), abs=1e-4)


def test_a_zero_preference_means_do_not_care():
    val = ps.train(factories.bowls("abc"), {"a": 1, "b": 1, "c": 0}, **EXACT).val
    assert [val["a"], val["b"], val["c"]] == pytest.approx([0.5, 0.5, 1.5], abs=1e-5)


def test_the_floor_rules_out_a_weakly_optimal_point():
    problem = factories.bowls()
    problem.losses = lambda x, _: {"a": 1 + x[0] ** 2, "b": (x[1] - 0.7) ** 2}

    def last_b(floor):
        result = ps.train(problem, {"a": 1, "b": 1}, options={"floor": floor}, **EXACT)
        return result.curve[-1]["val"]["b"]

    assert last_b(0) > 0.1
    assert last_b(0.1) < 1e-6


@pytest.mark.parametrize("r", [0.2, 0.5])
def test_noise_on_a_concave_front_is_found_and_damped(r):
    val = ps.train(noisy_vlmop2(0.05), {"f1": r, "f2": 1 - r}, steps=1000, optimizer="sgd", lr=0.1).val
    assert list(val.values()) == pytest.approx(vlmop2_target(r), abs=0.02)


def test_most_noisy_steps_take_one_backward_pass():
    problem = noisy_vlmop2(0.05)
    passes = []
    model = problem.model()
    model.x.register_hook(lambda _: passes.append(1))
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    xwc = ps.XWCMGDA(optimizer, {"f1": 1, "f2": 1})
    for _ in range(600):
        optimizer.zero_grad()
        xwc.backward(problem.losses(model(), None))
        optimizer.step()
    assert len(passes) < 640
    restored = ps.XWCMGDA(optimizer, {"f1": 1, "f2": 1})
    restored.load_state_dict(json.loads(json.dumps(xwc.state_dict())))
    assert restored.alpha == xwc.alpha


def test_a_loss_that_was_flat_at_first_is_not_blown_up():
    x = torch.zeros(2, requires_grad=True)
    xwc = ps.XWCMGDA(torch.optim.SGD([x], 1e-3), {"a": 1, "b": 1}, steps=1000, damping=True)
    for step in range(15):
        x.grad = None
        xwc.backward({"a": x[0], "b": x[1] * (1e-9 if step < 5 else 1) + 5})
        assert x.grad.norm() < 3


def final_alpha(batch_loss, validation, **options):
    """α of `a` after 400 steps of scripted losses, with b at 1."""
    torch.manual_seed(0)
    x = torch.zeros(2, requires_grad=True)
    xwc = ps.XWCMGDA(torch.optim.SGD([x], 1e-3), {"a": 1, "b": 1}, steps=400, damping=True, **options)
    for step in range(400):
        a = x[0] + batch_loss(step) + 0.05 * torch.randn(())
        b = x[1] + 1 + 0.05 * torch.randn(())
        xwc.backward({"a": a, "b": b})
        if step % 20 == 19:
            xwc.observe({"a": validation(step), "b": 1.0})
    return xwc.alpha["a"]


def test_whole_split_values_overrule_biased_batches():
    assert final_alpha(lambda _: 1.2, lambda _: 0.8) < 0.1
    assert final_alpha(lambda _: 1.2, lambda _: 0.8, steer=False) > 0.9


def test_an_overfitting_task_draws_no_more_weight():
    def falling(step):
        return 1 - step / 500

    def rising(step):
        return 0.98 + step / 1000

    assert final_alpha(falling, rising) < 0.6
    assert final_alpha(falling, rising, guard=False) > 0.9


@pytest.mark.parametrize(
    ("preference", "losses", "message"),
    [
        ({"a": -1, "b": 1}, None, "preference.a: -1 is negative"),
        ({"a": 0, "b": 0}, None, "all zero"),
        ({"a": float("nan")}, None, "finite"),
        ({"error": 1}, lambda x: {"eror": x.sum()}, "Did you mean 'error'"),
        ({"a": 1}, lambda x: {"a": x}, "shape"),
        ({"a": 1}, lambda x: {"a": x.sum().detach()}, "no gradient"),
        ({"a": 1}, lambda x: [x.sum()], "dict"),
    ],
)
def test_bad_input_is_named(preference, losses, message):
    x = torch.zeros(2, requires_grad=True)
    with pytest.raises(ps.InputError, match=message):
        ps.XWCMGDA(torch.optim.SGD([x], 0.1), preference).backward(losses(x))
