import pytest
import yaml

import paretosweep as ps
from paretosweep.job.reading import read_job
from paretosweep.job.yaml_text import to_yaml
from tests.conftest import ROOT

TEXT = "problem: {factory: vlmop2, args: {tiny: 1e-3}}\n\ntrain:\n  lr: 1e-3  # é\n"


@pytest.mark.parametrize(
    "saved", [TEXT.encode("utf-8-sig"), TEXT.replace("\n", "\r\n").encode(), TEXT.encode("utf-16")]
)
def test_files_as_people_save_them(saved, tmp_path):
    (tmp_path / "mine.yaml").write_bytes(saved)
    read, base = read_job(tmp_path / "mine.yaml")
    assert (read.name, read.train.lr, read.problem.args, base) == ("mine", 0.001, {"tiny": 0.001}, tmp_path)


@pytest.mark.parametrize("path", sorted(ROOT.glob("jobs/**/*.yaml")), ids=lambda path: path.stem)
def test_shipped_jobs_read_and_survive_being_stored(path):
    read = read_job(path)[0]
    assert read_job(yaml.safe_load(to_yaml(read.public())))[0] == read


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trian: {}", "trian: unknown key. Did you mean 'train'"),
        ("train: {epoch: 3}", "train.epoch: unknown key. Did you mean 'epochs'"),
        ("rays: [{preferences: {a: 1}}]", "rays.0.preferences: unknown key. Did you mean 'preference'"),
        ("rays: [{preference: {a: -1, b: 1}}]", "rays.0: preference.a: -1.0 is negative"),
        ("rays: [{preference: {a: 0, b: 0}}]", "rays.0: .* all zero"),
        ("rays: 0", "rays: 0 is not valid"),
        ("rays: 20000", "at most 10,000"),
        ("rays: 3\nrays: 4", "rays: given again on line 3"),
        ("method: wsum", "'wsum' is not a method"),
        ("train: {lr: fast}", "train.lr: 'fast' is not valid"),
        ("front: {a: high}", "front.a: 'high' is not valid.*'min' or 'max'"),
        ("resources: {gpus: 1.5}", "resources.gpus: 1.5"),
        ("tune: {space: {train.rl: [1]}}", "tune.space: train.rl: unknown key"),
        ("tune: {space: {train.lr: {low: 2, high: 1}}}", "low .* must lie below"),
        ("train:\n\tlr: 1", "line 3, is not valid YAML"),
        ("name: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_a_bad_job_file_is_explained(text, message, tmp_path):
    (tmp_path / "job.yaml").write_text(f"problem: vlmop2\n{text}\n")
    with pytest.raises(ps.InputError, match=message):
        read_job(tmp_path / "job.yaml")


@pytest.mark.parametrize("wrap", ["[{}]", "{{<<: [{}]}}"], ids=["lists", "merges"])
def test_nested_aliases_are_refused_before_they_are_expanded(wrap, tmp_path):
    levels = ["x0: &x0 {a: 1}"]
    levels += [f"x{i}: &x{i} " + wrap.format(", ".join([f"*x{i - 1}"] * 10)) for i in range(1, 30)]
    (tmp_path / "job.yaml").write_text("\n".join(levels))
    with pytest.raises(ps.InputError, match="aliases that expand"):
        read_job(tmp_path / "job.yaml")


def test_an_alias_inside_itself_is_refused_and_an_ordinary_one_is_read(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("problem: {factory: vlmop2, args: &args {n: *args}}")
    with pytest.raises(ps.InputError, match="alias inside itself"):
        read_job(path)
    path.write_text("problem: vlmop2\nrays: [&ray {preference: {a: 1}}, *ray]")
    assert read_job(path)[0].ray_count == 2
