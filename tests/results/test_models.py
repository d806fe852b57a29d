import json
import shutil
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

import paretosweep as ps
from tests import factories
from tests.conftest import ROOT


def test_a_saved_model_reproduces_its_row(front, cli):
    row = json.loads(cli("pick", front.records.folder.root, "--save", "m.safetensors", "--json"))
    problem = factories.regression(norm=True)
    model = problem.model()
    model.load_state_dict(load_file("m.safetensors"))
    for loaded in (model.eval(), front.model(row["trial"])):
        assert problem.losses(loaded(problem.test[0]), problem.test[1])["b"].item() == pytest.approx(
            row["test_b"], rel=1e-5
        )


def test_a_trial_stores_only_what_it_trained(front):
    folder = front.records.folder
    assert "0.weight" not in load_file(f"{folder.root}/weights/00000.safetensors")
    assert sum(name.startswith("frozen") for name in folder.names("weights")) == 1


def test_building_a_model_leaves_the_callers_randomness_alone(front):
    before = torch.get_rng_state()
    front.model(0)
    assert torch.equal(torch.get_rng_state(), before)


def test_predict_imports_nothing_that_the_folder_names(tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "tests/stored/format-1-table", tmp_path / "sweep")
    (tmp_path / "named_by_the_folder.py").write_text("def factory(): pass")
    monkeypatch.syspath_prepend(tmp_path)
    path = folder / "weights/00000.safetensors"
    predictor = json.dumps({"factory": "named_by_the_folder:factory", "args": {}})
    save_file({name: tensor.clone() for name, tensor in load_file(path).items()}, path, {"predictor": predictor})
    with pytest.raises(ps.InputError, match="does not read raw rows"):
        ps.load(folder).predict(ROOT / "tests/stored/loans.csv", 0)
    assert "named_by_the_folder" not in sys.modules
