"""VLMOP2: how far each method ends from its exact target, without and with noise, and the poster's figure.

python -m benchmarks.poster
"""

import matplotlib.pyplot as plt
import numpy as np
import torch

import paretosweep as ps
from benchmarks.common import ROOT, show
from paretosweep.problems import vlmop2
from tests.oracles import noisy_vlmop2, vlmop2_front, vlmop2_target

PREFERENCES = np.linspace(0.01, 0.99, 8)  # of the first objective
LEARNING_RATES = (0.05, 0.1, 0.2, 0.5, 1.0)
PANELS = [("weighted-sum", 0), ("epo", 0), ("wc-mgda", 0), ("xwc-mgda", 0.8)]


def final_points(method, options, lr, reference=0, noise=0, steps=300, seed=0):
    problem = noisy_vlmop2(noise) if noise else vlmop2.problem()
    settings = {
        "method": method,
        "options": options,
        "optimizer": "sgd",
        "lr": lr,
        "steps": steps,
        "seed": seed,
    }
    models = [
        ps.train(problem, {"f1": r, "f2": 1 - r}, {"f1": reference, "f2": reference}, **settings).model
        for r in PREFERENCES
    ]
    points = np.array([[loss.item() for loss in vlmop2.problem().losses(model(), None).values()] for model in models])
    return points, float(np.abs(points - [vlmop2_target(r, reference) for r in PREFERENCES]).max())


if __name__ == "__main__":
    torch.set_num_threads(1)
    rivals = [
        ("xwc-mgda", {}),
        ("xwc-mgda", {"u": 0.1}),
        ("epo", {}),
        ("smooth-chebyshev", {"mu": 0.01}),
        ("weighted-sum", {}),
    ]
    rows = [
        {"method": f"{method} {options or ''}"}
        | {f"b = {b}": min(final_points(method, options, lr, b)[1] for lr in LEARNING_RATES) for b in (0, 0.8)}
        for method, options in rivals
    ]
    show("Largest miss of 8 rays after 300 steps, at the best of five learning rates", rows)
    rows = [
        {"noise": noise}
        | {
            f"b = {b}": max(final_points("xwc-mgda", {}, 0.1, b, noise, 1000, seed)[1] for seed in range(3))
            for b in (0, 0.8)
        }
        for noise in (0.01, 0.05, 0.1)
    ]
    show("XWC-MGDA with noise on each loss and each gradient entry: largest miss of 8 rays and 3 seeds", rows)

    figure, panels = plt.subplots(1, 4, figsize=(13, 3.5), sharey=True, layout="constrained")
    for panel, (method, b) in zip(panels, PANELS, strict=True):
        panel.plot(*vlmop2_front(np.linspace(-1, 1, 200)), color="0.6", zorder=1)
        for r in PREFERENCES:
            panel.plot(*np.transpose([(b, b), vlmop2_target(r, b)]), ":", color="0.6", zorder=1)
        panel.scatter(*final_points(method, {}, 0.5, b)[0].T, color="#0072b2")
        panel.set(title=method + (f", reference ({b}, {b})" if b else ""), xlabel="f1", aspect="equal")
    panels[0].set_ylabel("f2")
    figure.savefig(ROOT / "docs/poster.png", dpi=90, bbox_inches="tight")
