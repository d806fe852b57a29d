import pytest

import paretosweep as ps
from paretosweep.job import credentials
from paretosweep.job.reading import read_job
from tests.conftest import inline, job

PASSWORD = "made-up-1"
RAYS = [{"preference": {"a": a, "b": 1}} for a in (1, 10_000)]


def files_with(text, folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.fixture(autouse=True)
def expected_password(monkeypatch):
    monkeypatch.setenv("EXPECTED_PASSWORD", PASSWORD)


@pytest.mark.parametrize(
    "args",
    [
        {"token": "made-up"},
        {"wandbApiKey": "made-up"},
        {"DB_PASSWORD": "made-up"},
        {"aws_secret_access_key": "made-up"},
        {"storage": {"client_secret": "made-up"}},
        {"api_keys": ["made-up", "made-up too"]},
        {"auth": ["ann", "made-up"]},
        {"headers": {"Authorization": "Bearer made-up"}},
        {"headers": ["X-Api-Key: made-up"]},
        {"dsn": "host=db password='made-up too' user=ann"},
        {"dsn": "Server=db;Uid=ann;Pwd=made-up;"},
        {"connection": "AccountName=a;AccountKey=made-up=="},
        {"config": '{"user": "ann", "password": "made-up"}'},
        {"command": "fetch --token made-up"},
        {"url": "https://ann:made-up@host/data?sig=made-up"},
        {"openai_key": "made-up-0123456789abcdefgh"},
        {"login": "sk-made-up" + "0" * 40},
    ],
    ids=str,
)
def test_credentials_are_hidden_in_any_spelling(args):
    hidden = credentials.hide(args)
    assert "made-up" not in str(hidden)
    assert credentials.hide(hidden) == hidden


def test_other_arguments_are_stored_as_they_are():
    args = {
        "tokens": 64,
        "max_tokens": "all",
        "tokenizer": "gpt2",
        "pad_token": "[PAD]",
        "use_auth_token": True,
        "label_key": "label",
        "password_file": "/run/secrets/db",
        "token": "${env:HF_TOKEN}",
        "dsn": "host=db password=${env:DB_PASSWORD}",
        "query": "select * from users where key=3",
        "missing": ["***"],
    }
    assert credentials.hide(args) == args


def test_a_credential_reaches_neither_the_folder_nor_mlflow(tmp_path, monkeypatch):
    args = {"password": PASSWORD, "connection": "host=db pwd=made-up-2", "fails": True}
    values = job("with_credentials", args, rays=RAYS, executor="inline")
    front = ps.run(values | {"mlflow": {"tracking_uri": f"sqlite:///{tmp_path}/mlflow.db"}}, tmp_path / "out")
    assert front.trials["error"][1] == "ConnectionError: host=db pwd=<redacted> refused <redacted>"
    assert front.mlflow["runs"]
    assert not files_with("made-up", tmp_path)
    assert front.model(0).x.shape == (2,)  # this process still knows it

    with pytest.raises(ps.InputError, match="environment variable PARETOSWEEP_PASSWORD"):
        ps.load(tmp_path / "out").model(0)
    monkeypatch.setenv("PARETOSWEEP_PASSWORD", PASSWORD)
    monkeypatch.setenv("PARETOSWEEP_CONNECTION", "")
    assert ps.load(tmp_path / "out").model(0).x.shape == (2,)


def test_a_sweep_resumes_with_a_new_password_from_the_environment(tmp_path, monkeypatch):
    ps.run(inline(job("with_credentials", {"password": PASSWORD}, rays=RAYS[:1])), tmp_path)
    values = inline(job("with_credentials", {"password": "${env:MY_PASSWORD}"}, rays=RAYS))
    with pytest.raises(ps.InputError, match=r"problem\.args\.password: .*'MY_PASSWORD' is not set"):
        ps.run(values, tmp_path)
    monkeypatch.setenv("MY_PASSWORD", "made-up-new")
    with pytest.raises(ps.InputError, match=r"wrong password \$\{env:MY_PASSWORD\}"):
        ps.run(values, tmp_path)
    monkeypatch.setenv("EXPECTED_PASSWORD", "made-up-new")
    assert len(ps.run(values, tmp_path).trials) == 2
    assert ps.load(tmp_path).model(1).x.shape == (2,)
    assert "job.yaml" in files_with("${env:MY_PASSWORD}", tmp_path)
    assert not files_with("made-up", tmp_path)


def test_a_credential_cannot_be_searched():
    with pytest.raises(ps.InputError, match="holds a credential"):
        read_job(job(tune={"space": {"problem.args.token": ["first", "second"]}}))
