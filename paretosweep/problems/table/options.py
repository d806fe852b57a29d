"""The `args` of the table problem. docs/tables.md describes each."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from paretosweep.training.settings import Section

GAPS = ("parity", "equal-opportunity", "equalized-odds")
OBJECTIVE_OPTIONS = {  # the kinds that take each option
    "group": GAPS,
    "query": ("ranking",),
    "at": ("ranking",),
    "positive": ("binary", *GAPS),
    "threshold": ("binary",),
}
REQUIRED_OPTIONS = ("group", "query")


def column_key(name: object) -> str:
    """Column names match whatever their letter case and the spaces around and in them."""
    words = str(name).replace("\ufeff", "").split()
    return " ".join(words).strip('"').casefold()


def _as_texts(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    return [str(value)]


def _as_label(value: Any) -> Any:
    return str(value) if isinstance(value, bool) else value


Texts = Annotated[list[str], BeforeValidator(_as_texts)]
Scaling = Literal["robust", "standard"]
TargetKind = Literal["regression", "binary", "multiclass", "ranking", "group"]


class Reading(Section):
    """How files are read. None means that the file itself must show it."""

    separator: str | None = Field(default=None, pattern=r"^[\x01-\x7f]$")
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"
    names: Texts = []
    missing: Texts = ["?"]
    date_format: str | None = None
    sheet: str | None = None
    multiline: bool = False
    strip_quotes: bool = False
    leading_zeros: Literal["code", "number"] = "code"


class NetworkShape(Section):
    width: int = Field(default=64, gt=0)
    depth: int = Field(default=2, gt=0)
    dropout: float = Field(default=0.0, ge=0, lt=1)


class Objective(Section):
    kind: Literal["regression", "binary", "multiclass", "parity", "equal-opportunity", "equalized-odds", "ranking"]
    target: str
    group: Annotated[Texts, Field(min_length=1)] | None = None
    query: str | None = None
    positive: Annotated[str | None, BeforeValidator(_as_label)] = None
    at: int | None = Field(default=None, gt=0)
    threshold: float | None = Field(default=None, gt=0, lt=1)

    @model_validator(mode="after")
    def _options_fit_the_kind(self) -> Self:
        for option, kinds in OBJECTIVE_OPTIONS.items():
            given = getattr(self, option) is not None
            if given and self.kind not in kinds:
                raise ValueError(f"kind {self.kind} has no `{option}`, which is for {', '.join(kinds)}. Remove it")
            if not given and self.kind in kinds and option in REQUIRED_OPTIONS:
                raise ValueError(f"kind {self.kind} needs `{option}`. Name that column")
        if len(set(self.group_keys)) < len(self.group_keys):
            raise ValueError("`group` names a column twice. Remove one")
        return self

    @property
    def target_kind(self) -> TargetKind:
        match self.kind:
            case "parity" | "equal-opportunity" | "equalized-odds":
                return "binary"
        return self.kind

    @property
    def target_id(self) -> str:
        """Objectives with the same id share a column of labels and the model's outputs."""
        return f"{self.target_kind}:{column_key(self.target)}"

    @property
    def group_keys(self) -> list[str]:
        return [column_key(name) for name in self.group or []]

    @property
    def group_id(self) -> str:
        return "group:" + "\n".join(self.group_keys)  # no key has a line break


class Splitting(Section):
    val: float = Field(default=0.2, gt=0, lt=1)
    test: float = Field(default=0.15, ge=0, lt=1)
    calibration: float = Field(default=0.2, ge=0, lt=1)  # of the rows that are left for training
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


class Options(Reading, NetworkShape):
    path: Texts = Field(min_length=1)
    val: Texts = []
    test: Texts = []
    objectives: dict[str, Objective] = Field(min_length=1)
    model: Literal["boosted", "network"] = "boosted"
    network_rows: int = Field(default=40_000, ge=100)
    features: Annotated[Texts, Field(min_length=1)] | None = None
    ignore: Texts = []
    weight: str | None = None
    categorical: Texts = []
    groups_as_features: bool = False
    group_rates: bool = True
    split: Splitting = Splitting()
    resample_groups: bool = True
    scaling: Scaling = "robust"

    @model_validator(mode="after")
    def _one_way_to_choose_features(self) -> Self:
        if self.features and self.ignore:
            raise ValueError("both `features` and `ignore` are given. Keep one")
        return self

    @model_validator(mode="after")
    def _one_query_column(self) -> Self:
        columns = {column_key(objective.query) for objective in self.objectives.values() if objective.query}
        if len(columns) > 1:
            raise ValueError(
                "the ranking objectives name different `query` columns. They share one ranking, so name one"
            )
        return self

    @model_validator(mode="after")
    def _gaps_have_a_classifier(self) -> Self:
        classified = {objective.target_id for objective in self.objectives.values() if objective.kind == "binary"}
        for name, objective in self.objectives.items():
            if objective.kind in GAPS and objective.target_id not in classified:
                raise ValueError(
                    f"objectives.{name} is a gap in predictions of {objective.target!r}, but nothing asks for those "
                    "to be right. Add an objective of kind binary with that target"
                )
        return self

    @property
    def query(self) -> str | None:
        """The column that all ranking objectives name."""
        return next((objective.query for objective in self.objectives.values() if objective.query), None)
