import json
import os
import re
import shutil
import subprocess
import tomllib

import yaml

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


def test_the_image_has_this_version_and_finds_gkes_driver():
    texts = {name: (ROOT / "infra" / name).read_text() for name in ("Dockerfile", "compose.yaml", "rayjob.yaml")}
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    for text in texts.values():
        assert set(re.findall(r"paretosweep:(\d[\d.]+)", text)) == {version}
    assert "LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in texts["Dockerfile"]


def test_the_network_policy_admits_the_operator_of_helm_and_of_kustomize():
    _, policy = yaml.safe_load_all((ROOT / "infra/rayjob.yaml").read_text())
    (operator,) = [peer for rule in policy["spec"]["ingress"] for peer in rule["from"] if "namespaceSelector" in peer]
    (names,) = operator["podSelector"]["matchExpressions"]
    assert set(names["values"]) == {"kuberay-operator", "kuberay"}
