"""Improving an under-trained, lopsided model on overlaid Fashion-MNIST, beside a weighted sum.

python -m benchmarks.improve
"""

import tempfile

import torch

import paretosweep as ps
from benchmarks import common

if __name__ == "__main__":
    torch.set_num_threads(1)
    baseline = ps.train(
        common.build(common.fashion()), {"left": 9, "right": 1}, method="weighted-sum", steps=600, lr=0.005
    )
    names = ["left", "right"]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        torch.save(baseline.model.state_dict(), f"{folder}/baseline.pt")
        for method in ("xwc-mgda", "weighted-sum"):
            job = {"problem": common.fashion(), "method": method, "rays": 10, "train": {"steps": 600, "lr": 0.005}}
            front, seconds = common.timed_sweep(job, folder, method, "--from", "baseline.pt", verb="improve")
            picked = front.pick()
            trials = front.trials
            row = {
                "method": method,
                "beat it": trials["beats_baseline"].sum(),
                "beyond noise": trials["beyond_noise"].sum(),
            }
            rows.append(
                row | {f"picked model's test {name}": picked[f"test_{name}"] for name in names} | {"s": seconds}
            )
    common.show(f"10 rays from a baseline with test losses {[round(baseline.test[name], 3) for name in names]}", rows)
