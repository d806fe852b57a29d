import contextlib
import socket

import pytest
import torch
import torch.distributed as dist
from torch import nn

import paretosweep as ps
from tests.integrations.parts import CLIP, LR, PREFERENCE, Network, assert_same, batches_of, own_loop, rows, step


def framework(model, batches, accumulate=1, scale=1.0, half=False, steps=None):
    """A loop that scales the loss and calls backward. As in Lightning, gradients are cleared after the forward pass."""
    optimizer = torch.optim.Adam(model.parameters(), LR)
    scaler = torch.amp.GradScaler("cpu", init_scale=scale)
    xwc = ps.XWCMGDA(optimizer, PREFERENCE, steps=steps or len(batches) // accumulate, accumulate=accumulate)
    for position, batch in enumerate(batches):
        is_last = (position + 1) % accumulate == 0
        with contextlib.nullcontext() if is_last or not hasattr(model, "no_sync") else model.no_sync():
            with torch.autocast("cpu", enabled=half):
                loss = xwc.loss(step(model, batch))
            if position % accumulate == 0:
                optimizer.zero_grad()
            scaler.scale(loss / accumulate).backward()
        if is_last:
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), CLIP)
            scaler.step(optimizer)
            scaler.update()
    return xwc


@pytest.mark.parametrize(
    ("accumulate", "scale", "half"), [(1, 1, False), (3, 1, False), (2, 1024, False), (1, 1, True)]
)
def test_the_scalar_trains_as_backward_does(accumulate, scale, half):
    batches = batches_of(rows(8 * 72))
    model = Network()
    xwc = framework(model, batches, accumulate, scale, half)
    assert_same(model, xwc, own_loop(batches, accumulate, half))
    assert xwc.step == 72 // accumulate


@pytest.mark.parametrize("spoilt", [0, 1, 30])
def test_a_batch_with_a_nan_label_is_skipped_alike(spoilt):
    batches = batches_of(rows(8 * 40))
    batches[spoilt]["y"][0, 0] = torch.nan
    model = Network()
    assert_same(model, framework(model, batches, accumulate=2), own_loop(batches, accumulate=2))


def test_a_step_after_fewer_batches_keeps_their_gradient_and_the_count():
    model = Network()
    optimizer = torch.optim.SGD(model.parameters(), LR)
    xwc = ps.XWCMGDA(optimizer, PREFERENCE, accumulate=4)
    (batch,) = batches_of(rows(8))
    losses = step(model, batch)
    (expected,) = torch.autograd.grad((losses["a"] + 3 * losses["b"]) / 4, model.layers[0].weight)
    xwc.loss(step(model, batch)).backward()
    optimizer.step()
    torch.testing.assert_close(model.layers[0].weight.grad, expected)
    assert xwc.step == 1


def test_validation_changes_nothing():
    model = Network()
    xwc = ps.XWCMGDA(torch.optim.SGD(model.parameters(), LR), PREFERENCE)
    with torch.no_grad():
        losses = step(model, *batches_of(rows(8)))
        assert xwc.loss(losses) == pytest.approx((losses["a"] + 3 * losses["b"]) / 4)
    assert xwc.step == 0


def rank_main(rank, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    found = []
    for spoilt in ((), (1, 21)):
        model = Network()
        batches = batches_of(rows(8 * 40), 4)[rank::2]
        for position in spoilt if rank else ():
            batches[position]["y"][0, 0] = torch.nan
        xwc = framework(nn.parallel.DistributedDataParallel(model, find_unused_parameters=True), batches, accumulate=2)
        found.append((model.state_dict(), xwc.alpha))
    torch.save(found, folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_two_ranks_agree_with_one_process_and_outlast_a_nan(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # loopback
    torch.multiprocessing.spawn(rank_main, (tmp_path,), nprocs=2)
    first = torch.load(tmp_path / "0.pt")
    torch.testing.assert_close(first, torch.load(tmp_path / "1.pt"), atol=0, rtol=0)  # NaN would equal nothing
    torch.testing.assert_close(first[0], own_loop(batches_of(rows(8 * 40)), accumulate=2), atol=1e-3, rtol=0)
