import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics

import paretosweep as ps
from paretosweep.problems.table.objectives import auc, rate_gap
from paretosweep.problems.table.predictor import Predictor
from paretosweep.problems.table.problem import problem
from tests.conftest import ROOT
from tests.simulation import sweep

FAIR = {
    "error": {"kind": "binary", "target": "defaulted"},
    "gap": {"kind": "parity", "target": "defaulted", "group": "sex"},
}


def loans(rows=600):
    rng = np.random.default_rng(0)
    sex, income = rng.choice(["F", "M"], rows), rng.normal(3000, 900, rows).round(2)
    table = {
        "id": np.arange(rows),
        "income": np.where(rng.random(rows) < 0.05, np.nan, income),
        "debt": (rng.normal(size=rows) + (sex == "M")).round(3),
        "insurer": rng.choice(["None", "NA", "Zürich"], rows),
        "opened": (pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")).strftime("%Y-%m-%d"),
        "sex": sex,
    }
    return pd.DataFrame(table | {"defaulted": np.where(table["debt"] + rng.normal(size=rows) > 1, "yes", "no")})


def build(tmp_path, content, **args):
    path = tmp_path / "loans.csv"
    content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return problem(**{"path": str(path), "objectives": FAIR, "ignore": ["id"]} | args)


def dated(form):
    return loans().assign(opened=lambda t: pd.to_datetime(t["opened"]).dt.strftime(form))


CLEAN = loans().to_csv(index=False)
SAVED = {
    "semicolons and decimal commas": (loans().to_csv(index=False, sep=";", decimal=","), {}),
    "tabs": (loans().to_csv(index=False, sep="\t"), {}),
    "byte-order mark, Windows line ends": (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), {}),
    "another encoding": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "spaces": (CLEAN.replace(",", " , "), {}),
    "blank lines": (CLEAN.replace("\n", "\n\n  \n,,,,,,\n"), {}),
    "title": ("Loans that defaulted, by sex\n\n" + CLEAN, {}),
    "padded title": ("Loans,,,,,,\n,,,,,,\n" + CLEAN, {}),
    "units below the header": (CLEAN.replace("\n", "\n(no.),,,,,,\n", 1), {}),
    "no header, decimal commas": (
        loans().to_csv(index=False, header=False, sep=";", decimal=","),
        {"names": list(loans())},
    ),
    "no header": (loans().to_csv(index=False, header=False), {"names": list(loans())}),
    "question marks": (loans().to_csv(index=False, na_rep="?"), {}),
    "NA among numbers": (loans().to_csv(index=False, na_rep="NA"), {}),
    "letter case": (
        CLEAN.replace("yes", "YES", 50).replace(",no", ",N", 50).replace("defaulted", "Defaulted"),
        {},
    ),
    "columns reordered": (loans().iloc[:, ::-1], {}),
    "thousands": (
        loans().assign(income=lambda t: t["income"].map("${:,.2f}".format, na_action="ignore")),
        {},
    ),
    "day first": (dated("%d.%m.%Y"), {}),
    "month first": (dated("%m/%d/%Y"), {}),
    "month names": (dated("%d %b %Y"), {}),
}


def assert_same(ours, clean):
    for split in ("train", "val", "test"):
        torch.testing.assert_close(getattr(ours, split), getattr(clean, split))


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(name, tmp_path):
    assert_same(build(tmp_path, SAVED[name][0], **SAVED[name][1]), build(tmp_path, CLEAN))


def test_parquet_equals_csv(tmp_path):
    loans().assign(
        opened=lambda t: pd.to_datetime(t["opened"]), defaulted=lambda t: t["defaulted"] == "yes"
    ).to_parquet(tmp_path / "l.parquet")
    assert_same(build(tmp_path, CLEAN, path=str(tmp_path / "l.parquet")), build(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("content", "args", "message"),
    [
        (CLEAN.encode("cp1252"), {}, "name its `encoding`"),
        (loans().to_csv(index=False, header=False), {}, "list the columns in `names`"),
        (
            loans().astype({"debt": object}).replace({"debt": {loans()["debt"][7]: "unknown"}}),
            {},
            "'debt': 'unknown' in data row 8.*`missing`",
        ),
        (loans().assign(income="1,234", debt=np.arange(600) % 7), {}, "decimals or thousands. Set `decimal`"),
        (loans().assign(opened=["01/02/2024", "03/04/2024"] * 300), {}, "Set `date_format`"),
        (CLEAN + "Total,9,9,,,,\n", {}, "marked 'Total'"),
        (CLEAN.replace(",yes", ',"yes', 1), {}, "quote in data row .* is not closed"),
        (loans().assign(debt=lambda t: t["id"].astype(str) + " kg"), {}, "'0 kg' in data row 1 is not a plain number"),
        (loans().assign(opened=["25/01/55", "03/04/99"] * 300), {}, "either century"),
        (loans().assign(part=[0, 1] * 300), {"split": {"column": "part"}}, "Write train, val and test"),
        (loans().assign(income="1.250", debt=np.arange(600) % 7).to_csv(index=False, sep=";"), {}, "Set `decimal`"),
        (CLEAN + "1,2\n", {}, "Expected 7 columns, got 2"),
        (CLEAN.replace("defaulted", "defaultet"), {}, "Did you mean 'defaultet'"),
        (CLEAN, {"ignore": ["incom"]}, "ignore.0: .* Did you mean 'income'"),
        (CLEAN, {"ignor": []}, "Did you mean 'ignore'"),
        (loans().assign(defaulted="no"), {}, "only one class"),
        (loans().assign(sex=["X"] + ["F", "M"] * 299 + ["F"]), {}, "no row of the group sex = 'X'"),
        (CLEAN, {"objectives": {"gap": FAIR["gap"]}}, "Add an objective of kind binary"),
    ],
    ids=range(18),
)
def test_what_is_unclear_or_wrong_is_named(content, args, message, tmp_path):
    with pytest.raises(ps.InputError, match=message):
        build(tmp_path, content, **args)


def test_how_columns_were_read(tmp_path):
    table = loans().assign(outcome=lambda t: t["defaulted"].map({"yes": "bad", "no": "good"}))
    built = build(tmp_path, table, ignore=[])
    notes = "\n".join(built.notes)
    assert "insurer: 3 categories (na, none, zürich)\n" in notes
    assert "opened: dates from 2020-01" in notes
    assert [note.split(".")[0] for note in built.notes if note.startswith("Warning")] == [
        "Warning: 'id' looks like a row number or an identifier",
        "Warning: 'outcome' gives the target 'defaulted' away",
    ]
    assert not {"defaulted", "sex"} & {feature["name"] for feature in built.predictor["args"]["features"]}


def test_new_rows_are_read_like_the_training_file(tmp_path):
    table = dated("%d/%m/%Y").assign(zip=["01234", "00077"] * 300)
    table.loc[0, "opened"] = "31/12/9999"
    built = build(
        tmp_path, table.to_csv(index=False, sep=";", decimal=","), categorical=["zip"], date_format="%d/%m/%Y"
    )
    predictor, model = Predictor(**built.predictor["args"]), built.model()
    plain = predictor.example().assign(income=4250.0, zip="01234")
    pd.testing.assert_frame_equal(
        predictor.predict(model, plain.assign(income="4.250", zip=1234)), predictor.predict(model, plain)
    )
    assert "opened: dates from 2020-01" in " ".join(built.notes)


def test_splits_and_preparation(tmp_path):
    stratified = build(tmp_path, CLEAN)
    rates = [getattr(stratified, split)[1]["binary:defaulted"].mean().item() for split in ("train", "val", "test")]
    assert max(rates) - min(rates) < 0.02
    assert stratified.train[0][:, 0].mean().abs() < 1e-6 < stratified.val[0][:, 0].mean().abs()  # fitted on train alone
    assert not torch.equal(build(tmp_path, CLEAN, split={"seed": 1}).val[0], stratified.val[0])
    timed = build(tmp_path, CLEAN, split={"time": "opened"})
    assert timed.train[0][:, 3].max() < timed.val[0][:, 3].min() <= timed.val[0][:, 3].max() < timed.test[0][:, 3].min()
    named = build(
        tmp_path,
        loans().assign(part=["Train"] * 300 + ["dev"] * 200 + ["test"] * 100),
        split={"column": "part"},
    )
    assert [len(split[0]) for split in (named.train, named.val, named.test)] == [300, 200, 100]


def test_every_kind_agrees_with_scikit_learn_on_partly_labelled_rows(tmp_path):
    table = loans().assign(defaulted=lambda t: t["defaulted"].mask(t["id"] % 5 == 0), part=["train", "val"] * 300)
    more = {"pay": ("regression", "income"), "who": ("multiclass", "insurer")}
    objectives = FAIR | {name: {"kind": kind, "target": target} for name, (kind, target) in more.items()}
    objectives["equal"] = FAIR["gap"] | {"kind": "equal-opportunity"}
    built = build(tmp_path, table, objectives=objectives, split={"column": "part"})
    result, rows = (
        ps.train(built, dict.fromkeys(objectives, 1), epochs=10, batch_size=16, lr=0.01, device="cpu"),
        table[1::2],
    )
    got = Predictor(**built.predictor["args"]).predict(result.model, rows)
    known, paid, yes = rows["defaulted"].notna(), rows["income"].notna(), got["defaulted"] == "yes"
    expected = {
        "error": metrics.log_loss(rows["defaulted"][known], got["defaulted_probability"][known]),
        "auc": metrics.roc_auc_score(rows["defaulted"][known], got["defaulted_probability"][known]),
        "error_accuracy": (got["defaulted"] == rows["defaulted"])[known].mean(),
        "gap": np.ptp(yes.groupby(rows["sex"]).mean().to_numpy()),
        "tpr_gap": np.ptp(yes[rows["defaulted"] == "yes"].groupby(rows["sex"]).mean().to_numpy()),
        "rmse": metrics.root_mean_squared_error(rows["income"][paid], got["income"][paid]),
        "who_accuracy": (got["insurer"] == rows["insurer"]).mean(),
    }
    assert {name: result.val[name] for name in expected} == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_ranking_trades_two_labels_and_agrees_with_scikit_learn(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["u", "v"]).assign(query=rng.integers(0, 100, 1500))
    table.assign(clicks=(table["u"] > 0.3) * 2, revenue=table["v"].clip(0)).to_parquet(tmp_path / "t.parquet")
    args = {
        "path": str(tmp_path / "t.parquet"),
        "objectives": {n: {"kind": "ranking", "target": n, "query": "query"} for n in ("clicks", "revenue")},
    }
    front = sweep(
        {
            "problem": {"factory": "table", "args": args},
            "rays": 3,
            "train": {"epochs": 15, "batch_size": 16, "lr": 0.01},
        },
        tmp_path / "out",
    )
    first, last = front.table.iloc[0], front.table.iloc[-1]
    assert first["val_clicks_ndcg"] > last["val_clicks_ndcg"] + 0.1
    assert last["val_revenue_ndcg"] > first["val_revenue_ndcg"] + 0.1
    built = problem(**args)
    assert not set(built.train.labels["query"].tolist()) & set(built.val.labels["query"].tolist())
    scores, gains = (
        front.model(first["trial"])(built.val.inputs).detach()[:, 0],
        built.val.labels["ranking:revenue"],
    )
    each = [
        metrics.ndcg_score(gains[None, rows], scores[None, rows], k=10) for rows in built.val.rows if gains[rows].any()
    ]
    assert first["val_revenue_ndcg"] == pytest.approx(np.mean(each), rel=1e-5)


def test_raw_rows_reproduce_the_sweep_from_the_command_line_and_the_registry(cli, tmp_path):
    table = loans().assign(part=["train", "val"] * 300)
    table.to_csv("loans.csv", index=False)
    args = {"path": "loans.csv", "objectives": FAIR, "ignore": ["id"], "split": {"column": "part"}}
    row = sweep(
        {"problem": {"factory": "table", "args": args}, "rays": 3, "train": {"lr": 0.01, "batch_size": 64}},
        "out",
    ).pick()
    os.remove("loans.csv")
    rows = table[1::2].reset_index(drop=True)
    rows.drop(columns="defaulted").iloc[:, ::-1].to_csv("new.csv", index=False, sep=";", decimal=",")
    cli("predict", "out", "new.csv", "--out", "scores.csv")
    scores = pd.read_csv("scores.csv")
    assert (scores["defaulted"] == rows["defaulted"]).mean() == pytest.approx(row["val_accuracy"])
    assert metrics.log_loss(rows["defaulted"], scores["defaulted_probability"]) == pytest.approx(
        row["val_error"], rel=1e-5
    )
    assert ps.load("out").predict(rows.assign(insurer="unseen", debt=None))["defaulted_probability"].notna().all()
    with pytest.raises(ps.InputError, match="no column 'debt'"):
        ps.load("out").predict(rows.drop(columns="debt"))

    cli("pick", "out", "--register", "loans")
    code = "import mlflow, pandas; rows = pandas.read_json('rows.json', convert_dates=False); "
    code += "print(mlflow.pyfunc.load_model('models:/loans/1').predict(rows)['defaulted_probability'].tolist())"
    rows.to_json("rows.json")
    done = subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        env=os.environ | {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"},
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == pytest.approx(scores["defaulted_probability"].tolist(), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "files", "metric", "bound"),
    [
        ("adult", {"path": "adult/adult.data", "test": "adult/adult.test"}, "test_error", 0.33),
        ("bike", {"path": "bike/hour.csv"}, "test_registered_rmse", 60),
        (
            "wine",
            {"path": ["wine/winequality-red.csv", "wine/winequality-white.csv"]},
            "test_quality_rmse",
            0.75,
        ),
    ],
)
def test_public_tables_as_they_lie(name, files, metric, bound, data, tmp_path):
    changes = {f"problem.args.{key}": [data / path for path in np.atleast_1d(paths)] for key, paths in files.items()}
    front = sweep(ROOT / f"jobs/{name}.yaml", tmp_path, changes | {"rays": 2, "train.epochs": 10})
    assert front.trials[metric].min() < bound


@pytest.mark.parametrize("levels", [1, 4, 1000])
def test_auc_counts_ties_as_scikit_learn_does(levels):
    generator = torch.Generator().manual_seed(levels)
    scores, truth = (torch.randint(high, (200,), generator=generator).float() for high in (levels, 2))
    assert auc(scores, truth) == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert np.isnan([auc(scores, 0 * truth), auc(scores, 0 * truth + 1), auc(scores / 0, truth)]).all()


def test_a_gap_pulls_the_groups_together_and_then_lets_go():
    def gradient(*logits):
        logits = torch.tensor(logits, requires_grad=True)
        rate_gap(logits, torch.tensor([0, 0, 1, 1]), 2).backward()
        return logits.grad.sign().tolist()

    assert gradient(1.0, -1.0, -2.0, -3.0) == [1, 1, -1, -1]
    assert gradient(-0.1, -1.0, -2.0, -3.0) == gradient(0.1, -1.0, 2.0, -3.0) == [0, 0, 0, 0]
