import io

import pandas as pd

from paretosweep.front import export


def test_formulas_stay_text_in_csv():
    table = pd.DataFrame({"=1+1": [-1.5], "error": ["@SUM(A1)"]})
    assert pd.read_csv(io.BytesIO(export.to_csv(table))).to_dict("list") == {
        "'=1+1": [-1.5],
        "error": ["'@SUM(A1)"],
    }
