import json
import os
import subprocess
import sys

import mlflow
import pytest
import torch

from tests import factories
from tests.conftest import job
from tests.simulation import sweep


@pytest.mark.xfail(mlflow.__version__.startswith("3.8."), reason="its pytorch flavour loads only pickles")
def test_a_registered_model_loads_without_the_job(front, cli, tmp_path):
    row = json.loads(cli("pick", front.records.folder.root, "--register", "mine", "--json"))
    problem = factories.regression()
    assert row["registered"] == "models:/mine/1"
    torch.save(problem.val, tmp_path / "val.pt")
    code = """
import sys; sys.modules["paretosweep"] = None
import mlflow, torch
x, y = torch.load("val.pt")
served, module = mlflow.pyfunc.load_model("models:/mine/1"), mlflow.pytorch.load_model("models:/mine/1")
assert served.metadata.signature.inputs.inputs[0].shape == (-1, 6) and served.predict(x[:1].numpy()).shape == (1, 2)
assert torch.equal(module(x), torch.tensor(served.predict(x.numpy())))
print((module(x) - y).square().mean(0)[0].item())
"""
    done = subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        env=os.environ | {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"},
    )
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == pytest.approx(row["val_a"], rel=1e-5)


@pytest.mark.parametrize(
    ("form", "names"),
    [
        ("tuple", ["0", "1"]),
        ("dict", ["a", "b"]),
        ("dataclass", ["a", "b"]),
        ("named tuple", ["a", "b"]),
        ("nested", ["heads.0", "heads.1"]),
    ],
)
def test_outputs_of_any_form_can_be_registered(form, names, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path_factory.getbasetemp()}/registry.db")
    front = sweep(job("two_heads", {"form": form}, rays=1, train={"steps": 5}), tmp_path)
    served = mlflow.pyfunc.load_model(front.register(0, "heads"))
    inputs = {"x": torch.randn(5, 7, 4)}  # other numbers of rows and of positions than in training
    got = served.predict({"x": inputs["x"].numpy()})
    assert list(got) == names
    for name, expected in zip(names, front.model(0).heads(inputs), strict=True):
        assert got[name] == pytest.approx(expected.detach().numpy(), abs=1e-6)
