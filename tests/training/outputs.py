"""Ways to wrap a tensor of predictions, each with the function that gets it back."""

import collections
import dataclasses
import types

import torch
from torch import distributions

Pair = collections.namedtuple("Pair", ["value", "note"])


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    value: object
    version: int = 1


def log_normal(x):
    return distributions.TransformedDistribution(distributions.Normal(x, 1.0), [distributions.ExpTransform()])


def with_array(x):
    return x, x.detach().numpy()


def from_array(pair):
    tensor, array = pair
    return (tensor + torch.from_numpy(array)) / 2


def with_labels(x):
    return {"value": x, "signs": ["up" if value > 0 else "down" for value in x[:, 0].tolist()]}


def from_labels(output):
    signs = torch.tensor([1.0 if sign == "up" else -1.0 for sign in output["signs"]])
    first = output["value"][:, 0].abs() * signs
    return torch.stack([first, output["value"][:, 1]], dim=1)


def from_normal(normal):
    assert normal.batch_shape == normal.mean.shape[:1]
    return normal.mean


# These take a tensor.
ENCODINGS = {
    "tensor": (lambda x: x, lambda x: x),
    "time first": (lambda x: x.T.unsqueeze(2), lambda x: x.squeeze(2).T),
    "squeezed": (lambda x: [column.squeeze() for column in x.split(1, dim=1)], torch.column_stack),
    "list of rows": (list, torch.stack),
    "list of texts": (with_labels, from_labels),
    "array": (with_array, from_array),
    "normal": (lambda x: distributions.Independent(distributions.Normal(x, 1.0), 1), from_normal),
    "multivariate normal": (lambda x: distributions.MultivariateNormal(x, torch.eye(2)), from_normal),
    "transformed": (log_normal, lambda output: output.base_dist.loc),
}

# These take anything.
CONTAINERS = {
    "dict": (lambda x: {"value": x, "none": None}, lambda output: output["value"]),
    "user dict": (lambda x: collections.UserDict(value=x), lambda output: output["value"]),
    "named tuple": (lambda x: Pair(x, "text"), lambda output: output.value),
    "dataclass": (Record, lambda output: output.value),
    "namespace": (lambda x: types.SimpleNamespace(value=x), lambda output: output.value),
    "beside an unused object": (lambda x: (object(), x), lambda output: output[1]),
}
