"""The `train` section of a job. It loads without torch."""

from collections.abc import Sequence
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from paretosweep.errors import InputError, redact, suggest

SAMPLE_ROWS = 2048  # of the training split are scored, or SAMPLE_BATCHES if those are more
SAMPLE_BATCHES = 16


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Settings(Section):
    """How one ray is trained. docs/training.md describes each key."""

    epochs: float | None = Field(default=None, gt=0)
    steps: int | None = Field(default=None, gt=0)
    batch_size: int = Field(default=256, gt=0)
    optimizer: str = "adam"
    optimizer_args: dict[str, Any] = {}
    lr: float = Field(default=1e-3, gt=0)
    schedule: Literal["cosine", "linear", "plateau", "constant"] = "cosine"
    warmup: float = Field(default=0.0, ge=0, lt=1)
    average: bool | None = None  # None leaves it to the sweep
    seed: int = Field(default=0, ge=0, lt=2**31)
    accumulate: int = Field(default=1, gt=0)
    clip: float | None = Field(default=None, gt=0)
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"
    compile: bool = False
    eval_every: int | None = Field(default=None, gt=0)
    eval_batch_size: int | None = Field(default=None, gt=0)
    patience: int | None = Field(default=None, gt=0)
    workers: int = Field(default=0, ge=0)

    @property
    def scored_rows(self) -> int:
        """At most this many rows of the training split are scored."""
        return max(SAMPLE_ROWS, SAMPLE_BATCHES * self.batch_size)

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.epochs is not None and self.steps is not None:
            raise ValueError(f"epochs ({self.epochs:g}) and steps ({self.steps}) are both given. Keep one")
        return self


def parse[S: Section](section: type[S], values: Any, prefix: Sequence[str] = ()) -> S:
    """Validate `values`; an error names each wrong key, its value and the fix."""
    try:
        return section.model_validate(values)
    except ValidationError as error:
        lines = []
        for fault in error.errors():
            path = [part for part in fault["loc"] if not str(part).startswith("<")]  # <...> tags a union
            key = ".".join(map(str, [*prefix, *path])) or "job"
            lines.append(f"{key}: {_explain(fault, section, path)}")
        raise InputError(redact("\n".join(lines))) from None


def _explain(fault: Any, section: type[Section], path: Sequence[int | str]) -> str:
    match fault["type"]:
        case "extra_forbidden":
            return f"unknown key. {suggest(path[-1], _keys(section, path[:-1]))}"
        case "missing":
            return "this key is missing. Add it."
        case "value_error":
            text = str(fault["ctx"]["error"]).rstrip(".")
            return text if text.endswith("?") else f"{text}."
        case "model_type":
            return f"{fault['input']!r} is not valid. Write keys with their values, as in {{key: value}}."
    return f"{fault['input']!r} is not valid. {fault['msg']}."


def _keys(annotation: Any, path: Sequence[int | str]) -> list[str]:
    """The keys that are valid at `path`."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [key for inner in get_args(annotation) for key in _keys(inner, path)]
    for i, part in enumerate(path):
        if part in annotation.model_fields:
            return _keys(annotation.model_fields[str(part)].annotation, path[i + 1 :])
    return list(annotation.model_fields)
