"""How long a trial trains, how often it is evaluated, and at what learning rate."""

import math

from paretosweep.errors import InputError
from paretosweep.training.settings import Settings
from paretosweep.training.splits import Split

DEFAULT_EPOCHS = 20
DEFAULT_STEPS = 300  # for a problem without data
FEWEST_STEPS = 30  # of a shortened trial
AVERAGED = 0.5  # the fraction of the schedule that a run follows if averaging replaces the rest of the decay
DECAY = {"linear": 1.0, "plateau": 0.4}  # the last fraction of the steps, over which the learning rate falls to zero


def planned_steps(settings: Settings, train: Split, fraction: float) -> int:
    """The steps of a trial that trains for `fraction` of the job's length."""
    full = _full_steps(settings, train)
    return max(round(full * fraction), min(full, FEWEST_STEPS))


def _full_steps(settings: Settings, train: Split) -> int:
    if settings.steps:
        return settings.steps
    if not train.has_data:
        return math.ceil(settings.epochs or DEFAULT_STEPS)
    batches = train.batches_per_epoch(settings.batch_size)
    if batches is None:
        raise InputError("train.epochs: the training data has no length. Give train.steps instead.")
    return math.ceil((settings.epochs or DEFAULT_EPOCHS) * batches / settings.accumulate)


def evaluation_interval(settings: Settings, val: Split, steps: int) -> int:
    """From 4 to 25 evaluations: as many as cost about 5% of training, at a third of a step for each batch."""
    if settings.eval_every:
        return settings.eval_every
    batches = val.batches_per_epoch(settings.batch_size) or steps
    affordable = int(steps * settings.accumulate / (6 * batches))
    evaluations = min(max(affordable, 4), 25)
    return math.ceil(steps / evaluations)


def learning_rate_factor(settings: Settings, step: int, steps: int) -> float:
    """What the learning rate is multiplied by at `step`, counted from 0."""
    warmup = int(settings.warmup * steps)
    if step < warmup:
        return (step + 1) / (warmup + 1)
    progress = (step - warmup) / (steps - warmup)
    if settings.average:
        progress *= AVERAGED
    if settings.schedule == "cosine":
        return (1 + math.cos(math.pi * progress)) / 2
    if settings.schedule in DECAY:
        return min((1 - progress) / DECAY[settings.schedule], 1.0)
    return 1.0
