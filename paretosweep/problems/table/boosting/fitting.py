"""Fits LightGBM to one target, in folds. Only the process of `process.py` runs this, and it never imports torch."""

import contextlib
import threading
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np

FIXED: dict[str, Any] = {
    "num_threads": 1,  # targets are fitted side by side instead, so the trees do not depend on the machine's cores
    "deterministic": True,
    "force_row_wise": True,
    "use_missing": False,
    "feature_pre_filter": False,
    "min_data_in_bin": 1,
    "feature_fraction_bynode": 0.4,  # the folds' trees then differ more, and their mean gains more
    "seed": 0,
    "verbosity": -1,
}
CHOICE_ROWS = 5000  # the candidates are compared on as many folds as hold out this many rows
ROWS_PER_SLOPE = 10
ROW_BUDGET = 100_000_000  # the rows of all trees of a target; beyond it, rounds are fewer and the rate is higher
FEWEST_ROUNDS = 100
MOST_ROUNDS = 1000
LEAST_TOTAL_RATE = 40  # the learning rate times the limit on rounds
PATIENCE = 10
MIN_IMPROVEMENT = 1e-5
RELEVANCE_LEVELS = 256
MAX_QUERY_ROWS = 10_000  # LightGBM's limit
RANKING_LOCK = threading.Lock()  # LightGBM keeps one table of gains for the whole process

Fold = tuple[np.ndarray, np.ndarray]  # the rows to fit, and those that are held out


@dataclass(frozen=True)
class Candidate:
    """With `linear_start`, the trees are fitted to what a ridge regression on the numbers leaves over."""

    hyperparameters: dict[str, Any]
    linear_start: bool = False


DEEP = {"num_leaves": 32, "learning_rate": 0.1, "lambda_l2": 5, "min_data_in_leaf": 5, "min_data_per_group": 10}
SHALLOW = {"num_leaves": 10, "learning_rate": 0.2, "lambda_l2": 1, "min_data_in_leaf": 3, "max_cat_to_onehot": 64}
CANDIDATES = [Candidate(DEEP), Candidate(SHALLOW), Candidate(DEEP, linear_start=True)]


@dataclass
class Fitted:
    """`lines` has each fold's slopes and then its intercept, if there is a linear start."""

    loss: float
    boosters: Any
    lines: list[np.ndarray]


def fit(task: dict[str, Any], inputs: np.ndarray, arrays: dict[str, np.ndarray]) -> list[Any]:
    """A forest, as `trees.py` describes it, for each of the target's outputs."""
    labelled = ~np.isnan(arrays["labels"])
    if not labelled.all():
        inputs = inputs[labelled]
        arrays = {name: values[labelled] for name, values in arrays.items()}
    with RANKING_LOCK if task["objective"] == "lambdarank" else contextlib.nullcontext():
        fitted = Fitting(task, inputs, arrays).best()
    outputs = task["outputs"]
    forests: list[Any] = [[] for _ in range(outputs)]
    for number, booster in enumerate(fitted.boosters.boosters):
        trees = stored_trees(booster, fitted.boosters.best_iteration)
        line = fitted.lines[number].tolist() if fitted.lines else []
        for output, forest in enumerate(forests):
            forest.append({"trees": trees[output::outputs], "line": line})
    return forests


class Fitting:
    """The labelled rows of one target."""

    def __init__(self, task: dict[str, Any], inputs: np.ndarray, arrays: dict[str, np.ndarray]) -> None:
        self.inputs = inputs
        self.labels = arrays["labels"]
        self.weights = arrays.get("weight", np.ones(len(inputs)))
        self.objective = task["objective"]
        self.numbers = np.setdiff1d(np.arange(inputs.shape[1]), task["categorical"])
        self.parameters = FIXED | {"objective": self.objective}
        queries = None
        if self.objective == "multiclass":
            self.parameters["num_class"] = task["outputs"]
        elif self.objective == "lambdarank":
            self.labels, gains = _relevance_levels(self.labels)
            self.parameters |= {"label_gain": gains, "eval_at": [10]}
            queries = _query_sizes(arrays["query"])
        self.data = lightgbm.Dataset(
            inputs,
            self.labels,
            weight=arrays.get("weight"),
            group=queries,
            categorical_feature=task["categorical"],
            params=self.parameters,
        )
        folds = arrays["folds"]
        self.folds = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(folds.max() + 1)]
        affordable = ROW_BUDGET // (len(inputs) * len(self.folds) * task["outputs"])
        self.rounds = min(max(affordable, FEWEST_ROUNDS), MOST_ROUNDS)

    def best(self) -> Fitted:
        """The candidate that does best on held-out rows. A large table affords only the first."""
        if self.rounds < MOST_ROUNDS / 2:
            return self._cross_validate(CANDIDATES[0], self.folds)
        allows_line = self.objective == "regression" and 0 < len(self.numbers) <= len(self.inputs) / ROWS_PER_SLOPE
        candidates = [candidate for candidate in CANDIDATES if allows_line or not candidate.linear_start]
        sizes = np.cumsum([len(held_out) for _, held_out in self.folds])
        compared = self.folds[: sizes.searchsorted(CHOICE_ROWS) + 1]
        results = [self._cross_validate(candidate, compared) for candidate in candidates]
        best = int(np.argmin([result.loss for result in results]))
        if len(compared) == len(self.folds):
            return results[best]
        return self._cross_validate(candidates[best], self.folds)

    def _cross_validate(self, candidate: Candidate, folds: list[Fold]) -> Fitted:
        """All folds stop at the same round."""
        lines = []

        def start_from_line(train: Any, held_out: Any, parameters: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
            line = self._ridge(np.array(train.used_indices))
            lines.append(line)
            for part in (train, held_out):
                part.construct().set_init_score(self.inputs[part.used_indices] @ line[:-1] + line[-1])
            return train, held_out, parameters

        learning_rate = max(candidate.hyperparameters["learning_rate"], LEAST_TOTAL_RATE / self.rounds)
        result: Any = lightgbm.cv(
            self.parameters | candidate.hyperparameters | {"learning_rate": learning_rate},
            self.data,
            self.rounds,
            folds=folds,
            fpreproc=start_from_line if candidate.linear_start else None,
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False, min_delta=MIN_IMPROVEMENT)],
            return_cvbooster=True,
        )
        [curve] = [values for name, values in result.items() if name.endswith("-mean")]
        loss = -curve[-1] if self.objective == "lambdarank" else curve[-1]
        return Fitted(loss, result["cvbooster"], lines)

    def _ridge(self, rows: np.ndarray) -> np.ndarray:
        """A slope for each input, which is 0 for a category, and the intercept."""
        design = np.column_stack([self.inputs[np.ix_(rows, self.numbers)], np.ones(len(rows))])
        weighted = design.T * self.weights[rows]
        solution = np.linalg.solve(weighted @ design + np.eye(len(weighted)), weighted @ self.labels[rows])
        line = np.zeros(self.inputs.shape[1] + 1)
        line[np.append(self.numbers, -1)] = solution.round(6)
        return line


def stored_trees(booster: Any, rounds: int) -> list[dict[str, Any]]:
    trees = []
    for dumped in booster.dump_model(rounds)["tree_info"]:
        tree: dict[str, Any] = {"splits": [], "values": []}
        _add_node(tree, dumped["tree_structure"])
        trees.append(tree)
    return trees


def _add_node(tree: dict[str, Any], node: dict[str, Any]) -> None:
    if "leaf_value" in node:
        tree["values"].append(float(f"{node['leaf_value']:.7g}"))
        return
    rule = node["threshold"]
    if node["decision_type"] == "==":
        rule = [int(code) for code in str(rule).split("||")]
    first = len(tree["values"])
    _add_node(tree, node["left_child"])
    tree["splits"].append([node["split_feature"], rule, first, len(tree["values"])])
    _add_node(tree, node["right_child"])


def _relevance_levels(relevance: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """LightGBM takes relevance as whole levels, with a gain for each."""
    gains = np.unique(relevance)
    if len(gains) > RELEVANCE_LEVELS:
        gains = np.unique(np.quantile(gains, np.linspace(0, 1, RELEVANCE_LEVELS), method="lower"))
    return gains.searchsorted(relevance, side="right") - 1, gains.tolist()


def _query_sizes(queries: np.ndarray) -> np.ndarray:
    """A query's rows lie together. One that is too long counts as several."""
    starts = np.flatnonzero(np.diff(queries, prepend=-1))
    ends = np.append(starts[1:], len(queries))
    pieces = [np.arange(start, end, MAX_QUERY_ROWS) for start, end in zip(starts, ends, strict=True)]
    return np.diff(np.concatenate(pieces), append=len(queries))
