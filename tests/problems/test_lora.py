import json
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import paretosweep as ps
from paretosweep.problems import lora
from tests.conftest import ROOT
from tests.problems.language import text, write_base
from tests.simulation import sweep

peft = pytest.importorskip("peft")
JOB = ROOT / "jobs/lora.yaml"
QUICK = {"train.steps": 30, "train.lr": 0.02, "train.eval_every": 30, "mlflow.enabled": False}
PEFT_ALONE = """
import json, sys, torch
from peft import AutoPeftModelForCausalLM

model = AutoPeftModelForCausalLM.from_pretrained(sys.argv[1]).eval()
blocks = {name: torch.tensor(ids) for name, ids in json.loads(sys.argv[2]).items()}
print(json.dumps({name: model(input_ids=ids, labels=ids).loss.item() for name, ids in blocks.items()}))
assert "paretosweep" not in sys.modules
"""


def write_files(folder):
    write_base(folder / "base")
    (folder / "new.txt").write_text(text(1))
    (folder / "old.txt").write_text(text(5))
    paths = {"model": folder / "base", "new": folder / "new.txt", "retained": folder / "old.txt"}
    return {key: str(path) for key, path in paths.items()} | {"tokens": 8, "rank": 2, "held_out": 4}


def changes(args, **more):
    return QUICK | {f"problem.args.{key}": value for key, value in args.items()} | more


@pytest.fixture(scope="module")
def args(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("lora"))


@pytest.fixture(scope="module")
def front(args, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    sweep(JOB, folder, changes(args, rays=4))
    return ps.fill(folder, models=4)


def losses_on_test(model, args):
    return {f"test_{name}": loss.item() for name, loss in lora.step(model, lora.problem(**args).test).items()}


def test_the_front_is_compared_with_the_base_model(front, args):
    base = losses_on_test(lora.problem(**args).model(), args)
    assert front.baseline["test"]["new"] == pytest.approx(base["test_new"], 1e-5)
    assert {"end", "interpolated"} <= set(front.trials["role"])
    assert front.table["val_new"].iloc[0] < front.table["val_new"].iloc[-1] - 0.5
    assert front.pick()["beats_baseline"]


def test_only_adapters_are_stored(front):
    folder = front.records.folder
    assert len(folder.names("weights")) == len(front.trials)
    for name in folder.names("weights"):
        assert all(".lora_" in key for key in load_file(f"{folder.label}/weights/{name}"))


def test_every_model_has_the_values_of_its_row(front, args):
    for _, row in front.trials.iterrows():
        values = losses_on_test(front.model(row["trial"]), args)
        assert values == pytest.approx(row[list(values)].to_dict(), 1e-5)


def test_peft_alone_reproduces_a_saved_adapter(front, args, cli):
    row = front.trials[front.trials["role"] == "interpolated"].iloc[0]
    cli("pick", front.records.folder.label, "--trial", row["trial"], "--save-pretrained", "adapter")
    blocks = json.dumps({f"test_{name}": ids.tolist() for name, ids in lora.problem(**args).test.items()})
    printed = subprocess.run([sys.executable, "-c", PEFT_ALONE, "adapter", blocks], stdout=subprocess.PIPE, check=True)
    values = json.loads(printed.stdout)
    assert values == pytest.approx(row[list(values)].to_dict(), 1e-5)


def test_save_writes_the_base_too(front, args, cli):
    cli("pick", front.records.folder.label, "--trial", 0, "--save", "a.safetensors")
    model = lora.problem(**args).model()
    model.load_state_dict(load_file("a.safetensors"))
    torch.testing.assert_close(model.state_dict(), front.model(0).state_dict())


def test_improve_starts_from_the_base_model_or_from_an_adapter(front, args, tmp_path):
    inline = changes(args, rays=1, executor="inline")
    improved = ps.improve(JOB, out=tmp_path / "base", set=inline)
    assert improved.record(0).spec.ray.reference == pytest.approx(front.baseline["val"])
    assert improved.pick()["beats_baseline"]
    front.save(1, tmp_path / "adapter", pretrained=True)
    for i, start in enumerate([tmp_path / "adapter", f"{front.records.folder.label}:1"]):
        again = ps.improve(JOB, start, tmp_path / str(i), set=inline | {"train.steps": 1})
        assert again.baseline["val"] == pytest.approx(front.record(1).result.val, 1e-5)


def test_another_base_model_is_refused(tmp_path):
    args = write_files(tmp_path)
    short = changes(args, rays=2, placement="even") | {"train.steps": 2}
    front = sweep(JOB, tmp_path / "out", short)
    shutil.rmtree(args["model"])
    write_base(args["model"], seed=1)
    with pytest.raises(ps.InputError, match="other frozen weights"):
        front.model(0)
    with pytest.raises(ps.InputError, match="other frozen weights"):
        ps.fill(tmp_path / "out", 2)
    with pytest.raises(ps.InputError, match="its frozen weights have changed"):
        sweep(JOB, tmp_path / "out", short)


def test_files_as_people_save_them_give_the_same_blocks(args, tmp_path):
    expected = lora.problem(**args)
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "new.txt").write_text(text(1), encoding, newline="\r\n")
        assert lora.problem(**args | {"new": tmp_path / "new.txt"}).data_version == expected.data_version


def test_no_block_is_in_two_splits(args):
    splits = lora.split_blocks("new", torch.arange(1003), lora.LoraOptions(**args, calibration=True))
    assert sorted(torch.cat(list(splits.values())).flatten().tolist()) == list(range(1000))
    assert [len(splits[name]) for name in ("val", "test", "calibration")] == [4, 4, 4]


@pytest.mark.parametrize(
    ("content", "more", "message"),
    [
        (b"", {}, "has 0 tokens"),
        (b"caf\xe9", {}, "not UTF-8"),
        (b"", {"retained": "missing.txt"}, "retained: there is no file"),
        (b"", {"tokens": 17}, "16 positions"),
    ],
)
def test_what_is_wrong_is_named(content, more, message, args, tmp_path):
    (tmp_path / "new.txt").write_bytes(content)
    with pytest.raises(ps.InputError, match=message):
        lora.problem(**args | {"new": tmp_path / "new.txt"} | more)
