"""The process in which LightGBM runs. It must never import torch.

On macOS, LightGBM, torch and scikit-learn each bring an OpenMP runtime, and two in one process can crash it.
"""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from paretosweep.errors import InputError

MAX_THREADS = 8  # each holds a binned copy of the training rows for every fold
UNWANTED = ["sklearn", "pandas", "pyarrow", "matplotlib", "dask"]  # LightGBM imports them if it can
INSTEAD = "Or set problem.args.model: network, which has no trees."


def run(folder: Path) -> None:
    """Call `fit_request` in a process of its own."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, folder],
        stdin=subprocess.PIPE,  # it ends when this closes, even if this process is killed
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
    ) as process:
        assert process.stdout
        output = process.stdout.read().decode(errors="replace").strip()
        code = process.wait()
    if not code:
        return
    if "libomp" in output or "libgomp" in output:
        advice = "Install it with `brew install libomp` on macOS, or `apt install libgomp1` on Debian."
        raise InputError(f"LightGBM cannot load OpenMP. {advice} {INSTEAD}")
    cause = output.splitlines()[-1] if output else f"its process ended with code {code}, perhaps for lack of memory"
    raise InputError(f"LightGBM could not fit the trees: {cause.rstrip('.')}. Remove that cause. {INSTEAD}")


def fit_request(folder: Path) -> None:
    """From request.json, inputs.f32 and the arrays of each task, write trees.json."""
    from paretosweep.problems.table.boosting import fitting

    request = json.loads((folder / "request.json").read_text())
    inputs = np.memmap(folder / "inputs.f32", np.float32, mode="r").reshape(request["rows"], -1)

    def fit_task(number: int) -> list[Any]:
        with np.load(folder / f"{number}.npz") as arrays:
            return fitting.fit(request["tasks"][number], inputs, dict(arrays))

    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        forests = [forest for fitted in pool.map(fit_task, range(len(request["tasks"]))) for forest in fitted]
    (folder / "trees.json").write_text(json.dumps(forests, separators=(",", ":")))


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    sys.modules.update(dict.fromkeys(UNWANTED))  # type: ignore[arg-type]
    fit_request(Path(sys.argv[1]))
