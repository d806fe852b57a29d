"""A network that starts as the prediction of boosted trees, and learns to correct it."""

import numpy as np
import torch
from torch import Tensor, nn

from paretosweep.problems.table.boosting import trees
from paretosweep.problems.table.features import Feature, category_counts
from paretosweep.problems.table.network import Network, output_columns, output_width
from paretosweep.problems.table.options import NetworkShape
from paretosweep.problems.table.targets import Target

MAX_LOGIT = 12  # trees that saw no row of a class rule it out altogether
GAIN = 8  # at Adam's usual rates, a short trial can then move a decision across the whole range of scores


def score_width(target: Target) -> int:
    """How many scores the trees give for this target or group."""
    return len(target.classes) if target.kind == "multiclass" or len(target.classes) > 2 else 1


class BoostedNetwork(nn.Module):
    """output = the trees' scores + a linear map of them + an MLP on them and the features. Both start at zero.

    A row holds the features. In a prepared table the trees' scores follow, and otherwise they are computed here.
    The trees' text is a frozen parameter: a sweep stores it once, and a saved state dict holds it. That parameter is
    named by its digest, so weights never load onto other trees.
    """

    def __init__(
        self,
        features: list[Feature],
        targets: dict[str, Target],
        shape: NetworkShape,
        trees_id: trees.TreesId,
        text: str | None,
    ) -> None:
        super().__init__()
        self.targets = targets
        self.trees_id = trees_id
        self.categories = category_counts(features)
        self.score_widths = [score_width(target) for target in targets.values()]
        self.columns = output_columns(targets)
        outputs = output_width(targets)
        hints = self._read(torch.zeros(1, sum(self.score_widths)))[1].shape[1]
        self.network = Network(features, outputs, shape, leading=hints)
        self.linear = nn.Linear(hints, outputs)
        for parameter in [*self.network.rest[-1].parameters(), *self.linear.parameters()]:
            nn.init.zeros_(parameter)
        stored = torch.zeros(trees_id.size, dtype=torch.uint8)
        if text is not None:
            stored.numpy()[:] = np.frombuffer(text.encode(), np.uint8)
        self.trees = nn.ParameterDict({trees_id.digest: nn.Parameter(stored, requires_grad=False)})
        self._scorers: list[trees.Scorer] = []

    def forward(self, rows: Tensor) -> Tensor:
        features = rows[:, : len(self.categories)]
        scores = rows[:, len(self.categories) :]
        if not scores.shape[1]:
            scores = self.tree_scores(features)
        start, hints = self._read(scores)
        return start + GAIN * self.linear(hints) + self.network(torch.cat([hints, features], 1))

    def tree_scores(self, features: Tensor) -> Tensor:
        if not self._scorers:
            text = self.trees[self.trees_id.digest].cpu().numpy().tobytes()
            if trees.TreesId.of(text) != self.trees_id:
                raise trees.damaged("their text does not have the digest that is stored with it")
            forests = trees.parse(text, sum(self.score_widths))
            self._scorers = [trees.Scorer(forest, self.categories) for forest in forests]
        inputs = features.detach().cpu().numpy()
        return torch.from_numpy(np.stack([scorer(inputs) for scorer in self._scorers], axis=1)).to(features)

    def _read(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The trees' own output, and the scores as inputs: centred probabilities for classes and groups."""
        start = scores.new_zeros(len(scores), output_width(self.targets))
        hints = []
        rankings = sum(target.kind == "ranking" for target in self.targets.values())
        for (name, target), own in zip(self.targets.items(), scores.split(self.score_widths, 1), strict=True):
            if not target.classes:
                hints.append(own)
            elif own.shape[1] == 1:
                own = own.clamp(-MAX_LOGIT, MAX_LOGIT)
                hints.append(2 * own.sigmoid() - 1)
            else:
                own = own.log_softmax(1).clamp(min=-MAX_LOGIT)
                hints.append(2 * own.exp() - 2 / own.shape[1])
            if target.kind != "group":
                start[:, self.columns[name]] += own.squeeze(1) / (rankings if target.kind == "ranking" else 1)
        return start, torch.cat(hints, 1)
