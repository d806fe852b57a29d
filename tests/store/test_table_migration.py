"""format-1-table holds a table, and the tensors, weights, predictor and predictions that version 0.3.0 made of it."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from torch.utils._pytree import tree_leaves

import paretosweep as ps
from paretosweep.job.keys import assign
from paretosweep.problems.table.predictor import FACTORY, Predictor
from paretosweep.problems.table.problem import problem
from paretosweep.problems.text import TextOptions
from paretosweep.store.table_migration import FORMAT_1_ARGS, FORMAT_1_TEXT_ARGS, upgrade_objectives, upgrade_predictor

FOLDER = Path(__file__).with_name("format-1-table")
STORED = json.loads((FOLDER / "stored.json").read_text())


def rebuilt_problem():
    args = assign(STORED["problem_args"], FORMAT_1_ARGS)
    args["path"] = FOLDER / args["path"]
    args["objectives"] = upgrade_objectives(args["objectives"])
    return problem(**args)


def test_a_stored_job_gives_the_very_same_tensors():
    built = rebuilt_problem()
    tensors = {}
    for split in ("train", "val", "test"):
        for number, tensor in enumerate(tree_leaves(getattr(built, split))):
            tensors[f"{split}.{number}"] = tensor
    torch.testing.assert_close(tensors, load_file(FOLDER / "tensors.safetensors"), rtol=0, atol=0)


@pytest.mark.parametrize("source", ["stored", "rebuilt"])
def test_stored_weights_predict_the_same_values(source):
    described = STORED["predictor"] if source == "stored" else rebuilt_problem().predictor
    assert described["factory"] == FACTORY
    predictor = Predictor(**upgrade_predictor(described["args"]))
    model = predictor.model().eval()
    model.load_state_dict(load_file(FOLDER / "weights.safetensors"))
    pd.testing.assert_frame_equal(predictor.predict(model, FOLDER / "new.csv"), pd.DataFrame(STORED["predictions"]))


@pytest.mark.parametrize(("kind", "expected"), [("binary", "[0, 1]"), ("multiclass", "[0.0, 1.0]")])
def test_whole_classes_stay_numbers(kind, expected):
    targets = {"y": {"kind": kind, "column": "y", "classes": ["0.0", "1.0"]}}
    upgraded = upgrade_predictor(STORED["predictor"]["args"] | {"targets": targets})
    assert repr(upgraded["targets"]["y"]["classes"]) == expected


def test_upgrading_changes_neither_its_input_nor_its_own_result():
    original = copy.deepcopy(STORED)
    args = upgrade_predictor(STORED["predictor"]["args"])
    objectives = upgrade_objectives(STORED["problem_args"]["objectives"])
    assert upgrade_predictor(args) == args
    assert upgrade_objectives(objectives) == objectives
    assert original == STORED


def test_a_damaged_predictor_is_refused():
    with pytest.raises(ps.InputError, match="damaged"):
        upgrade_predictor(STORED["predictor"]["args"] | {"features": ["price"]})


def test_the_text_problem_takes_its_implicit_arguments():
    options = TextOptions(path="reviews.csv", targets={"stars": "stars"}, **FORMAT_1_TEXT_ARGS)
    assert options.model_dump(include=set(FORMAT_1_TEXT_ARGS)) == FORMAT_1_TEXT_ARGS


def test_the_migration_loads_without_torch_and_pandas():
    code = "import sys, paretosweep.store.table_migration; print(sorted({'torch', 'pandas'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
