import subprocess
import sys


def test_reading_commands_load_neither_torch_nor_ray_nor_mlflow(front, tmp_path):
    code = """
import contextlib, sys
from paretosweep.cli import main
for words in (["--help"], ["show", "{0}"], ["pick", "{0}", "--best", "mae"], ["export", "{0}", "{1}/x.csv"]):
    sys.argv[1:] = words
    try:
        main()
    except SystemExit as end:
        assert not end.code
    assert not {{"torch", "ray", "mlflow", "optuna", *["pandas"] * (words == ["--help"])}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code.format(front.records.folder.root, tmp_path)], check=True)
