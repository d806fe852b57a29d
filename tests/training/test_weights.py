import collections

import numpy as np
import pytest
import torch
from torch import nn

import paretosweep as ps
from paretosweep.training import weights
from tests.training.parts import mlp, through_bytes

pytestmark = pytest.mark.filterwarnings("ignore:.*(deprecated|beta state)")


@pytest.mark.parametrize(
    "value",
    [
        {(1, "x"): [None, 2.5, b"\x00\xff", b"", 1j], 2: {3}},
        collections.deque([1, (2,)], maxlen=4),
        collections.Counter("abb"),
        np.arange(6, dtype=np.int16).reshape(2, 3).T,
        np.array(["left", "right"]),
        np.float32(0.1),
        torch.Size([2, 3]),
        torch.float16,
        torch.tensor([1 + 2j], dtype=torch.complex128),
        torch.eye(3).to_sparse(),
        torch.eye(3).to_sparse_csc(),
        torch.quantize_per_tensor(torch.ones(2), 0.1, 3, torch.qint8),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_back_in_its_own_type(value):
    loaded = through_bytes({"entry": value})["entry"]
    assert type(loaded) is type(value)
    assert repr(loaded) == repr(value)


def test_a_large_sparse_buffer_stays_out_of_the_header(monkeypatch):
    monkeypatch.setattr(weights, "HEADER_LIMIT", 10)
    data = weights.to_bytes({"graph": torch.eye(50).to_sparse()}, {"note": "kept"})
    assert int.from_bytes(data[:8], "little") < 300
    assert weights.metadata(data) == {"note": "kept"}
    assert torch.equal(weights.from_bytes(data, "file")["graph"].to_dense(), torch.eye(50))


def test_what_would_need_pickle_is_refused_by_name():
    with pytest.raises(ps.InputError, match=r"'head._extra_state'\]\['scaler'\] is of type object"):
        weights.to_bytes({"head._extra_state": {"scaler": object()}})


@pytest.mark.parametrize("read", [weights.from_bytes, weights.unpack])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-5], lambda data: data[:8] + data[20:]])
def test_a_damaged_file_is_named(read, damage):
    data = weights.pack({"weight": torch.ones(4)})
    with pytest.raises(ps.InputError, match=r"runs/a/3\.safetensors is damaged.*Restore it"):
        read(damage(data), "runs/a/3.safetensors")


def test_weights_of_another_model_are_refused():
    other = weights.snapshot(nn.Sequential(nn.Linear(8, 4), nn.Tanh(), nn.Linear(4, 2)))
    with pytest.raises(ps.InputError, match=r"(?s)Missing: 1\.weight.*Not in the model: 2\.weight.*is \(4, 8\)"):
        weights.restore(mlp(), other)
