import json
import os
import shutil
import subprocess

from tests import services
from tests.conftest import ROOT


def test_compose_needs_secrets_and_opens_loopback_only(tmp_path):
    folder = shutil.copytree(ROOT / "infra", tmp_path / "infra", ignore=shutil.ignore_patterns(".env"))
    config = [services.program("docker-compose"), "--profile", "gpu", "config", "--format", "json"]
    options = {"cwd": folder, "capture_output": True, "text": True, "env": {"PATH": os.environ["PATH"]}}
    assert "secrets.sh" in subprocess.run(config, **options).stderr
    subprocess.run([folder / "secrets.sh"], check=True)
    described = json.loads(subprocess.run(config, check=True, **options).stdout)["services"]
    assert {port["host_ip"] for service in described.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert len(described["postgres"]["environment"]["POSTGRES_PASSWORD"]) == 48
