"""The `args` of the table problem."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from paretosweep.training.settings import Section


def _texts(value: Any) -> Any:
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]


Texts = Annotated[list[str], BeforeValidator(_texts)]
GAPS = ("parity", "equal-opportunity")


class Reading(Section):
    """How files are read. None means that the file itself must show it."""

    separator: str | None = Field(default=None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"
    names: Texts = []
    missing: Texts = ["?"]
    date_format: str | None = None


class Objective(Section):
    kind: Literal["regression", "binary", "multiclass", "parity", "equal-opportunity", "ranking"]
    target: str
    group: str | None = None
    query: str | None = None
    positive: bool | str | None = None
    at: int = Field(default=10, gt=0)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for key, needed in (("group", self.kind in GAPS), ("query", self.kind == "ranking")):
            if (getattr(self, key) is None) == needed:
                advice = f"needs `{key}`. Name that column" if needed else f"has no `{key}`. Remove it"
                raise ValueError(f"kind {self.kind} {advice}")
        return self


class Splitting(Section):
    val: float = Field(default=0.2, gt=0, lt=1)
    test: float = Field(default=0.15, ge=0, lt=1)
    seed: int = Field(default=0, ge=0)
    column: str | None = None
    time: str | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.val + self.test >= 1:
            raise ValueError(f"val ({self.val}) and test ({self.test}) leave nothing to train on. Lower them")
        if self.column and self.time:
            raise ValueError("both `column` and `time` are given. Keep one")
        return self


class Options(Reading):
    path: Texts = Field(min_length=1)
    val: Texts = []
    test: Texts = []
    objectives: dict[str, Objective] = Field(min_length=1)
    ignore: Texts = []
    categorical: Texts = []
    groups_as_features: bool = False
    split: Splitting = Splitting()
    width: int = Field(default=64, gt=0)
    depth: int = Field(default=2, gt=0)
    dropout: float = Field(default=0.0, ge=0, lt=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        objectives = self.objectives.values()
        if len({objective.query for objective in objectives} - {None}) > 1:
            raise ValueError(
                "the ranking objectives name different `query` columns. They share one ranking, so name one"
            )
        binary = {objective.target for objective in objectives if objective.kind == "binary"}
        for name, objective in self.objectives.items():
            if objective.kind in GAPS and objective.target not in binary:
                raise ValueError(
                    f"objectives.{name} is a gap in predictions of {objective.target!r}, but nothing asks for those "
                    "to be right. Add an objective of kind binary with that target"
                )
        return self
