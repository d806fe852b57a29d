"""Which columns are features, and what the others are."""

from paretosweep.errors import InputError
from paretosweep.problems.table.notes import examples
from paretosweep.problems.table.options import Options, column_key
from paretosweep.problems.table.reading.raw_table import RawTable
from paretosweep.problems.table.targets import Target


def named_columns(options: Options) -> dict[str, str]:
    """The columns that the table must have, by the option that names them."""
    named = {}
    for name, objective in options.objectives.items():
        named[f"objectives.{name}.target"] = objective.target
        groups = objective.group or []
        for i, column in enumerate(groups):
            named[f"objectives.{name}.group.{i}" if len(groups) > 1 else f"objectives.{name}.group"] = column
        named[f"objectives.{name}.query"] = objective.query or ""
    named |= {f"features.{i}": name for i, name in enumerate(options.features or [])}
    named["weight"] = options.weight or ""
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
    role = _named_role(key, options, targets)
    is_listed = key in map(column_key, options.features or [])
    if is_listed and role:
        advice = "Set groups_as_features: true." if role.startswith("group") else "Remove it from the list."
        raise InputError(f"problem.args.features: {name!r} has another role: {role}. {advice}")
    if role:
        return role
    if options.features and not is_listed and not _is_group(key, options):
        return "not among `features`"
    return "ignored" if key in map(column_key, options.ignore) else None


def _named_role(key: str, options: Options, targets: dict[str, Target]) -> str | None:
    if f"binary:{key}" in targets:
        return f"target, positive class {targets[f'binary:{key}'].classes[1]!r}"
    for kind in ("multiclass", "regression", "ranking"):
        if f"{kind}:{key}" in targets:
            return f"target{examples(targets[f'{kind}:{key}'].classes)}"
    if _is_group(key, options) and not options.groups_as_features:
        alone = targets.get(f"group:{key}")
        return f"group{examples(alone.classes) if alone else ', with other columns'}; not a feature"
    if options.weight and key == column_key(options.weight):
        return "weight"
    if options.query and key == column_key(options.query):
        return "query"
    if options.split.column and key == column_key(options.split.column):
        return "split"
    return None


def _is_group(key: str, options: Options) -> bool:
    return any(key in objective.group_keys for objective in options.objectives.values())
