"""The user's code: finding its files, and carrying them to other machines."""

import ast
import glob
import hashlib
import importlib.util
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from paretosweep.errors import InputError, suggest
from paretosweep.problems import BUILT_IN

INCLUDE_LIMIT = 100 << 20  # bytes


@dataclass
class Source:
    """A factory's file with its local imports, and nothing else that lies near them.

    Attributes:
        base: The job's folder, on the machine that read the job.
        files: Python source, by path from `base`.
        included: The files that the job's `include` names. They travel, but are not stored.
    """

    base: str
    files: dict[str, str]
    included: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def collect(cls, factory: str, base: Path, include: list[str]) -> "Source":
        return cls(str(base), _python_files(factory, base), _included_files(base, include))

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.base, self.files]).encode()).hexdigest()[:16]

    def unpack(self, folder: Path) -> Path:
        """Write the files below `folder`, and return the copy of the job's folder."""
        contents = {name: text.encode() for name, text in self.files.items()} | self.included
        levels_up = max((Path(name).parts.count("..") for name in contents), default=0)
        base = folder
        if levels_up:
            base = folder.joinpath(*Path(self.base).parts[1:][-levels_up:])
        base.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            path = (base / name).resolve()
            if not path.is_relative_to(folder.resolve()):
                raise InputError(f"The stored file name {name!r} leads out of its folder. The sweep is damaged.")
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                partial = path.with_name(f".{os.getpid()}")
                partial.write_bytes(content)
                partial.replace(path)
        return base

    def working_folder(self, scratch: Path) -> Path:
        """The job's own folder if this machine has it, and else a copy of the files that travel."""
        base = Path(self.base)
        if all((base / name).exists() for name in [*self.files, *self.included, "."]):
            return base
        return self.unpack(scratch / self.digest)


def split_factory(factory: str) -> tuple[str, str]:
    """The file or module of a factory, and its function's name."""
    module, _, function = BUILT_IN.get(factory, factory).rpartition(":")
    if not module or not function.isidentifier():
        advice = "Write file.py:function, package.module:function or a built-in name."
        hint = f"Did you mean '{factory}:problem'?" if factory.endswith(".py") else suggest(factory, BUILT_IN)
        raise InputError(f"problem.factory: {factory!r} names no factory. {advice} {hint}")
    return module, function


def import_roots(module: str, base: Path) -> list[Path]:
    """The folders in which the factory's local imports are looked up."""
    if module.endswith(".py"):
        return [base, (base / module).parent]
    return [base]


def _python_files(factory: str, base: Path) -> dict[str, str]:
    module, _ = split_factory(factory)
    roots = import_roots(module, base)
    if not module.endswith(".py"):
        queue = list(_module_files(module, roots))
    elif (base / module).is_file():
        queue = [base / module]
    else:
        neighbours = [path.name for path in base.glob("*.py")]
        advice = suggest(module, neighbours) if neighbours else "Paths start from the job file's folder."
        raise InputError(f"problem.factory: there is no file {module!r} in {base}. {advice}")

    files: dict[str, str] = {}
    while queue:
        path = queue.pop()
        name = os.path.relpath(path, base)
        if name in files:
            continue
        try:
            files[name] = importlib.util.decode_source(path.read_bytes())
            tree = ast.parse(files[name], name)
        except (SyntaxError, UnicodeError) as error:
            raise InputError(f"problem.factory: {name} is not valid Python: {error}.") from None
        queue += _local_imports(tree, path, roots)
    return dict(sorted(files.items()))


def _module_files(module: str, roots: list[Path]) -> Iterator[Path]:
    parts = module.split(".")
    if parts[0] == "paretosweep":
        return
    for root in roots:
        for count in range(1, len(parts) + 1):
            stem = root.joinpath(*parts[:count])
            candidates = (stem.with_name(f"{stem.name}.py"), stem / "__init__.py")
            yield from filter(Path.is_file, candidates)


def _local_imports(tree: ast.AST, path: Path, roots: list[Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module_files(alias.name, roots)
        elif isinstance(node, ast.ImportFrom):
            folders = [path.parents[node.level - 1]] if node.level else roots
            for alias in node.names:
                module = f"{node.module}.{alias.name}" if node.module else alias.name
                yield from _module_files(module, folders)


def _included_files(base: Path, patterns: list[str]) -> dict[str, bytes]:
    paths: set[Path] = set()
    for pattern in patterns:
        matches = _glob(base, pattern)
        if not matches:
            raise InputError(f"include: {pattern!r} matches nothing in {base}. Paths start from the job's folder.")
        for match in matches:
            found = _glob(match, "**") if match.is_dir() else [match]
            paths.update(filter(Path.is_file, found))
    size = sum(path.stat().st_size for path in paths)
    if size > INCLUDE_LIMIT:
        advice = "Put large data where every node can read it."
        raise InputError(f"include: the files take {size >> 20} MiB; the limit is {INCLUDE_LIMIT >> 20}. {advice}")
    return {os.path.relpath(path, base): path.read_bytes() for path in paths}


def _glob(folder: Path, pattern: str) -> list[Path]:
    """Unlike Path.glob, this leaves out hidden files such as .env."""
    return [folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True)]
