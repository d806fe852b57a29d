"""Which columns are features, and what the others are."""

from paretosweep.problems.table.notes import examples
from paretosweep.problems.table.options import Options, column_key
from paretosweep.problems.table.reading.raw_table import RawTable
from paretosweep.problems.table.targets import Target


def named_columns(options: Options) -> dict[str, str]:
    """The columns that objectives and splitting name, by the option that names them."""
    named = {}
    for name, objective in options.objectives.items():
        named[f"objectives.{name}.target"] = objective.target
        named[f"objectives.{name}.group"] = objective.group or ""
        named[f"objectives.{name}.query"] = objective.query or ""
    named["split.column"] = options.split.column or ""
    named["split.time"] = options.split.time or ""
    return {option: column for option, column in named.items() if column}


def require_columns(table: RawTable, options: Options) -> None:
    named = named_columns(options)
    named |= {f"ignore.{i}": name for i, name in enumerate(options.ignore)}
    named |= {f"categorical.{i}": name for i, name in enumerate(options.categorical)}
    for option, name in named.items():
        table.position(name, f"problem.args.{option}: ")


def other_role(name: str, options: Options, targets: dict[str, Target]) -> str | None:
    """Why this column is no feature; None if it is one."""
    key = column_key(name)
    if f"binary:{key}" in targets:
        return f"target, positive class {targets[f'binary:{key}'].classes[1]!r}"
    for kind in ("multiclass", "regression", "ranking"):
        if f"{kind}:{key}" in targets:
            return f"target{examples(targets[f'{kind}:{key}'].classes)}"
    if f"group:{key}" in targets and not options.groups_as_features:
        return f"group{examples(targets[f'group:{key}'].classes)}; not a feature"
    if options.query and key == column_key(options.query):
        return "query"
    if options.split.column and key == column_key(options.split.column):
        return "split"
    return "ignored" if key in map(column_key, options.ignore) else None
