import pytest
import torch

import paretosweep as ps
from tests import factories
from tests.conftest import job
from tests.simulation import sweep


def test_weights_that_do_not_fit_are_named(tmp_path):
    state = factories.regression(width=2).model().state_dict()
    state["extra"] = state.pop("5.bias")
    with pytest.raises(ps.InputError, match=r"(?s)Missing: 5.bias.*Not in the model: extra.*0.weight is \(8, 6\)"):
        sweep(job("regression"), tmp_path / "out", baseline=state)
    torch.save(factories.regression().model(), tmp_path / "whole.pt")
    with pytest.raises(ps.InputError, match="pickled objects are never loaded"):
        ps.improve(job("regression"), tmp_path / "whole.pt")
