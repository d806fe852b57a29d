import json

import pytest

import paretosweep as ps
from paretosweep.store.locking import lock
from paretosweep.tracking.client import safe_name
from tests import services
from tests.conftest import job, process, write_job


def test_s3_and_an_mlflow_server_on_postgres(tmp_path):
    port = services.free_port()
    names = ["ndcg@10", "w[0]"]
    (tmp_path / "s3").mkdir()
    with (
        services.postgres() as store,
        services.s3(tmp_path / "s3") as (uri, secret),
        services.mlflow_server(store, tmp_path, port),
    ):
        server = f"http://127.0.0.1:{port}"
        path = write_job(
            tmp_path, job(args={"names": names}, rays=4, executor="inline", mlflow={"tracking_uri": server})
        )
        printed = process("run", path, "--out", uri("a"), "--json", cwd=tmp_path)
        front = ps.load(uri("a"))
        assert len(json.loads(printed.stdout)["front"]) == len(front.table) == 4
        assert front.model(0).x.shape == (2,)
        client, (parent,), children = services.mlflow_runs(server)
        assert (
            sorted(child.data.metrics[safe_name("val_ndcg@10")] for child in children)
            == front.table["val_ndcg@10"].tolist()
        )
        assert client.list_artifacts(parent.info.run_id)
        assert (
            secret
            not in printed.stdout + printed.stderr + str(parent) + front.records.folder.read("report.html").decode()
        )
        with lock(front.records.folder), pytest.raises(ps.InputError, match="Another driver"):
            ps.run(path, uri("a"))
