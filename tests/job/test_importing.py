import sys

import pytest

import paretosweep as ps
from tests.conftest import inline, job


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Annotations are evaluated at once.")
def test_a_factorys_annotations_are_not_evaluated(tmp_path):
    code = "from tests import factories\ndef problem(path: Unknown = None) -> Unknown:\n    return factories.bowls()"
    (tmp_path / "model.py").write_text(code)
    assert ps.check(inline(job(problem=f"{tmp_path}/model.py:problem"))).objectives == ["a", "b"]


def test_a_relative_import_in_a_file_is_explained(tmp_path):
    (tmp_path / "model.py").write_text("from . import layers")
    with pytest.raises(ps.InputError, match=r"relative import.*package\.module:problem"):
        ps.check(inline(job(problem=f"{tmp_path}/model.py:problem")))
