"""The table problem beside LightGBM and Fairlearn, on test rows, with means over 3 seeds.

python -m benchmarks.tables [PART ...]
"""

import sys
import tempfile
from functools import partial

import torch

from benchmarks import table_fairness, table_scale, table_targets

PARTS = {
    "adult": partial(table_fairness.compare, "Adult"),
    "bounds": table_fairness.bounded,
    "compas": partial(table_fairness.compare, "COMPAS"),
    "colours": partial(table_fairness.compare, "wine by colour"),
    "loans": partial(table_fairness.compare, "generated loans"),
    "bike": partial(table_targets.regression, "bike"),
    "wine": partial(table_targets.regression, "wine"),
    "rivers": partial(table_targets.regression, "rivers"),
    "ranking": table_targets.ranking,
    "quarter-million": partial(table_scale.scale, 250_000),
    "million": partial(table_scale.scale, 1_000_000),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](folder)
