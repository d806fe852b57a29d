"""One small problem, and the loop of our own that every framework must agree with."""

import torch
from torch import nn
from torch.nn import functional

import paretosweep as ps

PREFERENCE = {"a": 1, "b": 3}
BATCH = 8
CLIP = 0.5
LR = 0.02


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
        self.unused = nn.Parameter(torch.zeros(1))

    def forward(self, x, y=None):
        return self.layers(x)[:, 0]


def step(model, batch):
    output = model(batch["x"]).float()
    return {name: functional.mse_loss(output, target) for name, target in zip("ab", batch["y"].T, strict=True)}


def rows(count, seed=0):
    x = torch.randn(count, 4, generator=torch.Generator().manual_seed(seed))
    return [{"x": row, "y": row[:2]} for row in x]


def batches_of(items, size=BATCH):
    return list(torch.utils.data.DataLoader(items, size))


def own_loop(batches, accumulate=1, half=False, val=None, val_every=None):
    """The weights and α after one pass, with Adam and clipping."""
    model = Network()
    optimizer = torch.optim.Adam(model.parameters(), LR)
    xwc = ps.XWCMGDA(optimizer, PREFERENCE, steps=len(batches) // accumulate, accumulate=accumulate, distributed=False)
    for done, batch in enumerate(batches, 1):
        with torch.autocast("cpu", enabled=half):
            losses = step(model, batch)
        xwc.backward(losses)
        if done % accumulate == 0:
            nn.utils.clip_grad_norm_(model.parameters(), CLIP)
            optimizer.step()
            optimizer.zero_grad()
        if val is not None and done % val_every == 0:
            with torch.no_grad():
                xwc.observe(step(model, val))
    return model.state_dict(), xwc.alpha


def assert_same(model, xwc, expected, tolerance=1e-4):
    weights, alpha = expected
    torch.testing.assert_close(model.state_dict(), weights, atol=tolerance, rtol=0)
    torch.testing.assert_close(xwc.alpha, alpha, atol=10 * tolerance, rtol=0)
