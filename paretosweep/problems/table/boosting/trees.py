"""The stored form of boosted trees, and their scores. Neither needs LightGBM."""

import hashlib
from collections import defaultdict
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, TypeAdapter, ValidationError

from paretosweep.errors import InputError
from paretosweep.training.settings import Section

MAX_LEAVES = 32  # a tree's leaves are the bits of one integer
ALL_LEAVES = 2**MAX_LEAVES - 1
BLOCK_TREES = 128  # so that a block's tables, and its results for BLOCK_ROWS, fit the processor's cache
BLOCK_ROWS = 512

LeafNumber = Annotated[int, Field(ge=0, lt=MAX_LEAVES)]
Split = tuple[NonNegativeInt, float | list[NonNegativeInt], LeafNumber, LeafNumber]


class Tree(Section):
    """
    Attributes:
        splits: For each, an input column; the highest number, or the categories, that go left; and the first leaf
            of its left side and of its right side.
        values: Those of the leaves, from left to right.
    """

    splits: list[Split] = Field(max_length=MAX_LEAVES - 1)
    values: list[float] = Field(min_length=1, max_length=MAX_LEAVES)


class Fold(Section):
    """Its score is the sum of its trees. A `line` adds to that, with a slope for each input and then an intercept."""

    trees: list[Tree] = Field(min_length=1)
    line: list[float] = []


Forest = Annotated[list[Fold], Field(min_length=1)]  # for one score, which is the mean of the folds'
FORESTS = TypeAdapter(list[Forest])


class TreesId(Section):
    """What identifies the text of a model's trees."""

    size: int = Field(gt=0)
    digest: str = Field(pattern="^[0-9a-f]{16}$")

    @classmethod
    def of(cls, text: bytes) -> Self:
        return cls(size=len(text), digest=hashlib.sha256(text).hexdigest()[:16])


def parse(text: bytes, scores: int) -> list[Forest]:
    try:
        forests = FORESTS.validate_json(text)
    except ValidationError as error:
        raise damaged(error.errors()[0]["msg"]) from None
    if len(forests) != scores:
        raise damaged(f"they give {len(forests)} scores, and the model takes {scores}")
    return forests


def damaged(cause: str) -> InputError:
    advice = "Load a whole model, as `pick --save` writes it, or restore the file from a copy."
    return InputError(f"The model's trees are missing or damaged: {cause}. {advice}")


class Scorer:
    """Scores rows without walking the trees, after QuickScorer (Lucchese et al., 2015).

    A split that sends a row to the right rules out the leaves on its left, and the row ends in the first leaf that
    no split rules out. So one look-up for each column gives the leaves that it allows, in many trees at once.

    Args:
        categories: For each input column, how many codes it has; 0 for a number.
    """

    def __init__(self, forest: Forest, categories: list[int]) -> None:
        trees = [tree for fold in forest for tree in fold.trees]
        self.folds = len(forest)
        lines = [fold.line for fold in forest if fold.line]
        if any(len(line) != len(categories) + 1 for line in lines):
            raise damaged("their slopes do not fit the model")
        self.line = np.sum(lines, axis=0) if lines else None
        thresholds = defaultdict(set)
        self.columns = set()
        for tree in trees:
            for column, rule, first, end in tree.splits:
                if not _fits(column, rule, categories) or not first < end < len(tree.values):
                    raise damaged(f"a split of column {column} does not fit the model")
                self.columns.add(column)
                if not isinstance(rule, list):
                    thresholds[column].add(rule)
        self.edges = {column: np.array(sorted(values)) for column, values in thresholds.items()}
        starts = range(0, len(trees), BLOCK_TREES)
        self.blocks = [_Block(trees[start : start + BLOCK_TREES], self.edges, categories) for start in starts]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        bins = {column: self._bins(column, inputs[:, column]) for column in self.columns}
        total = np.zeros(len(inputs)) if self.line is None else inputs @ self.line[:-1] + self.line[-1]
        for block in self.blocks:
            for start in range(0, len(inputs), BLOCK_ROWS):
                rows = slice(start, min(start + BLOCK_ROWS, len(inputs)))
                total[rows] += block.sums(bins, rows)
        return (total / self.folds).astype(np.float32)

    def _bins(self, column: int, values: np.ndarray) -> np.ndarray:
        return self.edges[column].searchsorted(values) if column in self.edges else values.astype(np.intp)


def _fits(column: int, rule: float | list[int], categories: list[int]) -> bool:
    if column >= len(categories):
        return False
    return max(rule, default=0) < categories[column] if isinstance(rule, list) else not categories[column]


class _Block:
    """`allowed[column][bin, tree]` has a bit for each leaf that a row in that bin may still reach."""

    def __init__(self, trees: list[Tree], edges: dict[int, np.ndarray], categories: list[int]) -> None:
        self.allowed: dict[int, np.ndarray] = {}
        self.values = np.zeros((len(trees), MAX_LEAVES))
        self.offsets = np.arange(len(trees)) * MAX_LEAVES
        for number, tree in enumerate(trees):
            self.values[number, : len(tree.values)] = tree.values
            for column, rule, first, end in tree.splits:
                if column not in self.allowed:
                    bins = categories[column] or len(edges[column]) + 1
                    self.allowed[column] = np.full((bins, len(trees)), ALL_LEAVES, np.uint32)
                allowed = self.allowed[column]
                without_left = ALL_LEAVES - (2**end - 2**first)
                if isinstance(rule, list):
                    going_left = allowed[rule, number]
                    allowed[:, number] &= without_left
                    allowed[rule, number] = going_left
                else:
                    allowed[edges[column].searchsorted(rule) + 1 :, number] &= without_left

    def sums(self, bins: dict[int, np.ndarray], rows: slice) -> np.ndarray:
        reachable = np.full((rows.stop - rows.start, len(self.values)), ALL_LEAVES, np.uint32)
        for column, allowed in self.allowed.items():
            reachable &= allowed.take(bins[column][rows], axis=0)
        first_leaves = np.bitwise_count(~reachable & (reachable - 1))
        return self.values.take(self.offsets + first_leaves).sum(axis=1)
