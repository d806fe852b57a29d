"""The answer in words, with which the report opens."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from paretosweep.errors import InputError
from paretosweep.front.indicators import spans
from paretosweep.front.page import format_number
from paretosweep.front.table import eligible
from paretosweep.results import differences
from paretosweep.results.differences import Difference, Row, half_width, judging_split
from paretosweep.results.page_data import decimals
from paretosweep.results.summary import SPLIT_TITLES
from paretosweep.results.sweep import SweepResults
from paretosweep.results.table import TAIL

MAX_NAMES = 4  # that a sentence lists, or that get a tile
MAX_COSTS = 2  # extreme points that get a sentence
AGAINST_BASELINE = {
    "better": "is the suggested model, and beats the baseline on every objective",
    "within noise": "is the best candidate, but is not shown to beat the baseline on every objective",
    "unconfirmed": "is the best candidate, but is not shown to beat the baseline",
    "mixed": "is the best candidate, but is worse than the baseline on some objective",
    "worse": "is the best candidate, but does not beat the baseline",
}


@dataclass(frozen=True)
class Answer:
    """
    Attributes:
        tiles: For each axis of the front, if they are few: its name, the model's value, and a note.
        topics: Sentences, by their heading.
    """

    headline: str
    reason: str
    tiles: list[tuple[str, str, str]] = field(default_factory=list)
    topics: dict[str, list[str]] = field(default_factory=dict)


def answer(sweep: SweepResults) -> Answer:
    """About the model that `pick` chooses under the job's bounds."""
    if sweep.table.empty:
        return Answer("There is no model yet.", "No trial has finished.")
    try:
        row = sweep.pick(where=sweep.header.job["bounds"]).to_dict()
    except InputError as error:
        reason = str(error).replace("`", "")
        return Answer("No model can be suggested under the job's bounds.", reason)

    claim = "is the suggested model" if sweep.header.state == "finished" else "is the suggested model so far"
    topics = {"What the trade-off costs": _cost(sweep, row), "How sure that is": _certainty(sweep, row)}
    if sweep.baseline:
        claim = AGAINST_BASELINE[differences.baseline_verdict(sweep, row)]
        topics["Against the baseline"] = _against_baseline(sweep, row)
    else:
        topics["Against equal weights"] = _against_equal_weights(sweep, row)
    return Answer(f"Trial {row['trial']} {claim}.", _reason(sweep, row), _tiles(sweep, row), topics)


def _reason(sweep: SweepResults, row: Row) -> str:
    names = sweep.axes.names
    what = _listed(names) if len(names) <= MAX_NAMES else f"all {len(names)} axes"
    reason = f"It is the most balanced choice for {what}" if len(names) > 1 else f"It has the best {what}"
    bounds = sweep.header.job["bounds"]
    if bounds:
        reason += f" among the models that keep {' and '.join(bounds)}"
    elif row.get("better_on_val"):
        reason += " among the models with lower validation losses than the baseline"
    return f"{reason}, chosen on validation."


def _tiles(sweep: SweepResults, row: Row) -> list[tuple[str, str, str]]:
    if len(sweep.directions) > MAX_NAMES:
        return []
    split = judging_split(sweep)
    tiles = []
    for name in sweep.directions:
        digits = decimals(sweep.table, name)
        note = f"on {SPLIT_TITLES[split]}"
        if split != "val":
            note += f"; {_value(row, f'val_{name}', digits)} on validation"
        tiles.append((name, _value(row, f"{split}_{name}", digits), note))
    return tiles


def _cost(sweep: SweepResults, row: Row) -> list[str]:
    """What each extreme point gains over the model, and what it gives up for that."""
    names = sweep.axes.names
    points = sweep.axes.points(sweep.table)
    ranges = dict(zip(names, spans(points), strict=True))
    room = (sweep.axes.point({name: row[f"val_{name}"] for name in names}) - points.min(axis=0)) / spans(points)
    if eligible(sweep.trials).sum() == 1:
        return ["That is unknown, since the sweep has only one model."]
    if not (room > 0).any():
        return ["Nothing: no model of this sweep is better than this one on any axis, on validation."]

    lines = []
    for axis in sorted(np.argsort(-room, kind="stable")[:MAX_COSTS]):
        if room[axis] <= 0:
            lines.append(f"No model has a better {names[axis]} on validation.")
            continue
        extreme = sweep.table.iloc[points[:, axis].argmin()].to_dict()
        others = differences.between(sweep, extreme, row, names)
        gain = others.pop(axis)
        line = f"The best {gain.name} (trial {extreme['trial']}) is {_amount(gain)} on {_split_title(sweep)}"
        if gain.verdict == "within noise":
            line += ", which is within noise"
        cost = max(others, key=lambda one: one.loss / ranges[one.name], default=None)
        if cost is not None and cost.loss > 0:
            line += f", and costs {_size(cost)} in {cost.name}"
        lines.append(f"{line}.")
    if len(names) > MAX_COSTS:
        lines.append("The other axes have less to gain.")
    return lines


def _certainty(sweep: SweepResults, row: Row) -> list[str]:
    lines = []
    if sweep.header.state != "finished":
        lines.append("The sweep has not finished, so the suggestion may change.")
    lines += _seeds(sweep, row)
    if not sweep.info.has_data:
        return [*lines, "The problem has no rows, so its values have no sampling noise."]
    if row["certified"]:
        lines.append(f"The bounds are certified at {row['confidence']:.0%} confidence, on calibration rows.")
    elif sweep.header.job["bounds"]:
        lines.append("The bounds are not certified, since the problem has no calibration rows.")

    split = judging_split(sweep)
    if split == "val":
        lines.append("There are no test rows. The validation rows chose this model, so they flatter it.")
    elif split == "test":
        count = sweep.info.data[split]["rows"]
        lines.append(f"The {f'{count:,} ' if count else ''}test rows had no say in the choice.")
    if any(math.isnan(half_width(row, f"{split}_{name}")) for name in sweep.directions):
        return [*lines, f"This sweep has no intervals on {_split_title(sweep)}, so the noise there is unknown."]
    lines.append("± is a 95% interval over rows, not over seeds.")
    return lines + _shifts(row, sweep.axes.names, split) + _ties(sweep, row)


def _seeds(sweep: SweepResults, row: Row) -> list[str]:
    if sweep.trials["seed"].nunique() == 1:
        return []
    groups = sweep.groups
    volumes = groups["hypervolume"][groups["method"] == row["method"]]
    if len(volumes) < 2 or not volumes.mean():
        return []
    spread = f"{volumes.std() / volumes.mean():.1%}"
    return [f"It comes from seed {row['seed']}. Over {len(volumes)} seeds, the hypervolume varies by {spread}."]


def _shifts(row: Row, names: Sequence[str], split: str) -> list[str]:
    """The more names there are, the larger a shift must be, or one would stand out by chance."""
    widening = special.ndtri(TAIL / len(names)) / special.ndtri(TAIL)
    shifted = []
    for name in names:
        noise = widening * math.hypot(half_width(row, f"val_{name}"), half_width(row, f"{split}_{name}"))
        if abs(row[f"{split}_{name}"] - row[f"val_{name}"]) > noise:
            shifted.append(name)
    return [f"Validation and {split} differ beyond noise on {_listed(shifted)}."] if shifted else []


def _ties(sweep: SweepResults, row: Row) -> list[str]:
    ties = [
        str(other["trial"])
        for other in sweep.table.to_dict("records")
        if other["trial"] != row["trial"]
        and all(one.verdict == "within noise" for one in differences.between(sweep, other, row, sweep.axes.names))
    ]
    if not ties:
        return []
    subject = f"Trial {ties[0]} is" if len(ties) == 1 else f"Trials {_listed(ties)} are"
    return [f"{subject} within noise of this model."]


def _against_baseline(sweep: SweepResults, row: Row) -> list[str]:
    names = list(dict.fromkeys([*sweep.info.objectives, *sweep.directions]))
    lines = _compared(sweep, row["trial"], differences.from_baseline(sweep, row, names))
    if sweep.info.has_data and judging_split(sweep) == "val":
        return [*lines, "Those rows chose the model. Give the problem test rows to confirm it."]
    models = sweep.trials[eligible(sweep.trials)].to_dict("records")
    better = sum(differences.baseline_verdict(sweep, model) == "better" for model in models)
    return [
        *lines,
        f"Of {len(models)} models, {better or 'none'} beat the baseline there on every objective, beyond noise.",
    ]


def _against_equal_weights(sweep: SweepResults, row: Row) -> list[str]:
    models = sweep.trials[eligible(sweep.trials)]
    weights = models[[f"preference_{name}" for name in sweep.info.objectives]].to_numpy()
    is_plain_sum = (models["method"] == "weighted-sum") & np.isclose(weights, weights[:, :1]).all(axis=1)
    equal = models[(models["role"] == "equal") | is_plain_sum]
    if equal.empty:
        return ["This sweep has no model that was trained on the plain sum of the losses."]
    if row["trial"] in set(equal["trial"]):
        return ["It is the equal-weight model: the one that was trained on the plain sum of the losses."]
    other = equal.iloc[(equal["seed"] == row["seed"]).argmax()].to_dict()
    lines = _compared(sweep, row["trial"], differences.between(sweep, row, other, sweep.axes.names))
    return [f"Trial {other['trial']} was trained on the plain sum of the losses.", *lines]


def _compared(sweep: SweepResults, trial: int, found: Sequence[Difference]) -> list[str]:
    parts = []
    for verdict in ("better", "worse", "unknown"):
        group = [one for one in found if one.verdict == verdict and not math.isnan(one.loss)]
        if group:
            part = _listed([f"{_amount(one)} in {one.name}" for one in group])
            if len(found) > MAX_NAMES and verdict != "unknown":
                part = f"{verdict} in {_listed([one.name for one in group])}"
            parts.append(f"{part}, which may be noise" if verdict == "unknown" else part)
    ties = [one.name for one in found if one.verdict == "within noise"]
    if ties:
        parts.append(f"{'within noise' if sweep.info.has_data else 'equal'} in {_listed(ties)}")
    return [f"On {_split_title(sweep)}, trial {trial} is {'; '.join(parts)}."] if parts else []


def _amount(difference: Difference) -> str:
    if not difference.loss:
        return "no better"
    return f"{_size(difference)} {'better' if difference.loss < 0 else 'worse'}"


def _size(difference: Difference) -> str:
    return format_number(float(f"{abs(difference.loss):.2g}"))


def _value(row: Row, column: str, digits: int | None) -> str:
    if digits is None:
        return format_number(row[column])
    width = half_width(row, column)
    return f"{row[column]:.{digits}f}" + ("" if math.isnan(width) else f" ± {width:.{digits}f}")


def _listed(items: Sequence[str]) -> str:
    if len(items) > MAX_NAMES:
        return f"{', '.join(items[: MAX_NAMES - 1])} and {len(items) - MAX_NAMES + 1} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _split_title(sweep: SweepResults) -> str:
    return SPLIT_TITLES[judging_split(sweep)]
