import numpy as np
import pytest
import yaml
from scipy.spatial.distance import cdist, pdist

import paretosweep as ps
from paretosweep.errors import redact
from paretosweep.sweep import inspection
from paretosweep.sweep.job import read_job
from paretosweep.sweep.rays import even_shares
from paretosweep.sweep.source import Source
from paretosweep.sweep.workshop import Workshop
from paretosweep.sweep.yaml_text import to_yaml
from tests.conftest import ROOT, job, write_job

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


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (
            job(rays=[{"preference": {"a": 1, "bb": 1}}]),
            "rays.0.preference: .* no loss 'bb'. Did you mean 'b'",
        ),
        (job(rays=[{"preference": {"a": 1}}]), "'b' is missing"),
        (job(front={"scor": "max"}), "Did you mean 'score'"),
        (job(bounds=["c<1"]), "no objective or metric 'c'"),
        (job(options={"mu": 1}), "options.mu: xwc-mgda has no such option"),
        (job(args={"name": 1}), "problem.args.name: .* Did you mean 'names'"),
        (job(tune={"space": {"problem.args.aprt": [1, 2]}}), "Did you mean 'apart'"),
        (job("bowl"), "no function 'bowl'. Did you mean 'bowls'"),
        (job(problem="absent.py:problem"), "there is no file 'absent.py'"),
        (job(problem="absent.module:problem"), "there is no module 'absent.module'"),
        (job(problem="digit"), "Did you mean 'digits'"),
        (job("faulty"), "missing a required argument: 'fault'"),
        (job("faulty", {"fault": "detached"}), "'b' has no gradient"),
        (job("faulty", {"fault": "vector"}), r"'b' has shape \(3,\)"),
        (job("faulty", {"fault": "float"}), "'b' is a float"),
        (job("faulty", {"fault": "shared"}), "returns the same 'x' each time"),
        (job("faulty", {"fault": "none"}), "returned a NoneType"),
        (job("faulty", {"fault": "file"}), "absent.csv.*Relative paths"),
    ],
)
def test_a_job_that_does_not_fit_its_problem_is_explained(values, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(ps.InputError, match=message):
        read, base = read_job(values)
        inspection.checked(read, Workshop(Source.collect(read.problem.factory, base, []), tmp_path.name), "cpu")


def test_check_in_the_command_line(cli, tmp_path):
    assert "rate_gap" in cli("check", ROOT / "jobs/template/job.yaml")
    error = cli("check", write_job(tmp_path, job(resources={"gpus": 64})), code=2)
    assert "resources.gpus: a trial asks for 64" in error
    assert "Traceback" not in error


def test_only_the_factorys_own_imports_travel(tmp_path):
    files = {
        "model.py": "import os, layers\ndef f():\n from pkg import a",
        "layers.py": "",
        "pkg/__init__.py": "",
    }
    files |= {"pkg/a.py": "from .b import x", "pkg/b.py": "x = 1"}
    for name, text in (files | {".env": "KEY=1", "other.py": "", "data/x.csv": "1", "data/.env": ""}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    source = Source.collect("model.py:f", tmp_path, ["data"])
    assert (source.files, source.included) == (files, {"data/x.csv": b"1"})


@pytest.mark.parametrize("m", [2, 3, 5, 16])
@pytest.mark.parametrize("count", [1, 2, 7, 15, 16, 100])
def test_even_rays_are_exactly_that_many_and_spread(count, m):
    shares = even_shares(count, m)
    assert shares.shape == (count, m)
    assert shares.sum(axis=1) == pytest.approx(1)
    assert shares.min() > 0
    if count > m:
        uncovered = cdist(np.random.default_rng(0).dirichlet(np.ones(m), 2000), shares).min(axis=1).max()
        assert pdist(shares).min() > 0.3 * uncovered


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://ann:p@ss/w0rd@db:5432/x", "postgresql://***@db:5432/x"),
        ("see s3://KEY:SECRET@bucket/a?region=x now", "see s3://***@bucket/a?region=x now"),
        ("https://token@host/a?x=1&sig=abc&y=2", "https://***@host/a?x=1&sig=***&y=2"),
        ("f'https://{user}:{word}@host/?token={t[0]}'", "f'https://{user}:{word}@host/?token={t[0]}'"),
        ("http://host:5000/ann@example", "http://host:5000/ann@example"),
    ],
)
def test_credentials_are_hidden(text, shown):
    assert redact(text) == shown
