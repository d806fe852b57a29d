"""MLflow as it is deployed: with rate limits, a registry of its own, or on Databricks."""

import http.server
import json
import shutil
import threading

import pytest
from mlflow import MlflowClient

import paretosweep as ps
from paretosweep.tracking.client import Experiment
from paretosweep.tracking.logger import MlflowLogger
from tests import services
from tests.conftest import job


class RateLimited(http.server.BaseHTTPRequestHandler):
    """Refuses every other request, and has an experiment without runs."""

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.refuses = not self.server.refuses
        body = {"experiment": {"experiment_id": "1", "name": "test", "lifecycle_stage": "active"}}
        if self.server.refuses:
            body = {"error_code": "REQUEST_LIMIT_EXCEEDED"}
        else:
            self.server.served.append(self.path)
        self.send_response(429 if self.server.refuses else 200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = answer
    do_POST = answer


def test_a_rate_limit_is_waited_out(front):
    with http.server.HTTPServer(("127.0.0.1", 0), RateLimited) as server:
        server.refuses = False
        server.served = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with MlflowLogger(front.records, f"http://127.0.0.1:{server.server_port}") as logger:
            logger.begin()  # a run is made by the third request in a row that gets through
            services.wait_until(lambda: any(path.endswith("runs/create") for path in server.served), 60)
        server.shutdown()


def test_the_registry_may_have_a_uri_of_its_own(front, tmp_path, monkeypatch):
    Experiment(f"sqlite:///{tmp_path}/runs.db", front.header.job)
    registry = f"sqlite:///{shutil.copy(tmp_path / 'runs.db', tmp_path / 'registry.db')}"
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", registry)
    Experiment(f"sqlite:///{tmp_path}/runs.db", front.header.job).client.create_registered_model("mine")
    assert MlflowClient(registry, registry).get_registered_model("mine").name == "mine"


def test_names_that_databricks_would_refuse_are_refused_first(front, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks://profile")
    with pytest.raises(ps.InputError, match=r"/Users/you@example\.com/test"):
        ps.run(job(executor="inline"), tmp_path)
    with pytest.raises(ps.InputError, match=r"catalog\.schema\.model"):
        front.register(0, "mine")
