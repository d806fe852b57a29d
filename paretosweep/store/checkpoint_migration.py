"""Reads the trainer states that versions 0.1.0 to 0.3.0 put into their checkpoints."""

from collections.abc import Mapping
from typing import Any


def upgrade_trainer_state(state: Mapping[str, Any]) -> dict[str, Any]:
    """The state as `Trainer.load_state_dict` takes it. A current one is returned as it is."""
    if "progress" not in state:
        return dict(state)
    step, done, order_seed, curve, best = state["progress"]
    python, numpy, torch = state["random"]
    cuda = [] if state["cuda"] is None else [state["cuda"]]
    return {
        "aim": state["aim"],
        "method": state["method"],
        "optimizers": state["optimizers"],
        "scaler": state["scaler"],
        "step": step,
        "done": done,
        "order_seed": order_seed,
        "curve": curve,
        "best": _upgrade_best(best, curve),
        "model": state["model"],
        "average": state.get("average", {}),  # 0.1.0 had none
        "random": {"python": python, "numpy": numpy, "torch": torch, "cuda": cuda},
    }


def _upgrade_best(best: Mapping[str, Any], curve: list[dict[str, Any]]) -> dict[str, Any]:
    if not best:
        return {}
    step = best["step"]
    val = best.get("val")
    if val is None:  # 0.1.0 kept only the Chebyshev value
        val = next(entry["val"] for entry in curve if entry["step"] == step)
    return {"val": val, "step": step, "patience_start": best.get("since", step), "weights": best["weights"]}
