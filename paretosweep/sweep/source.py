"""The user's code: finding it, carrying it to other machines, and importing it."""

import ast
import glob
import hashlib
import importlib
import importlib.util
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paretosweep.errors import InputError, suggest
from paretosweep.problems import BUILT_IN

INCLUDE_LIMIT = 100 << 20
_imported: dict[str, str] = {}  # the digest of the Source that each local module was imported from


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
        where, _ = split_factory(factory)
        if where.endswith(".py") and not (base / where).is_file():
            near = [path.name for path in base.glob("*.py")]
            advice = suggest(where, near) if near else "Paths start from the job file's folder."
            raise InputError(f"problem.factory: there is no file {where!r} in {base}. {advice}")
        roots = [base, (base / where).parent] if where.endswith(".py") else [base]
        queue = [base / where] if where.endswith(".py") else list(_module_files(where, roots))
        files: dict[str, str] = {}
        while queue:
            if (name := os.path.relpath(path := queue.pop(), base)) not in files:
                try:
                    files[name] = importlib.util.decode_source(path.read_bytes())
                    queue += _local_imports(ast.parse(files[name], name), path, roots)
                except (SyntaxError, UnicodeError) as error:
                    raise InputError(f"problem.factory: {name} is not valid Python: {error}.") from None
        return cls(str(base), dict(sorted(files.items())), _included(base, include))

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.base, self.files]).encode()).hexdigest()[:16]

    def unpack(self, folder: Path) -> Path:
        """Write the files below `folder`, and return the copy of the job's folder."""
        contents = {name: text.encode() for name, text in self.files.items()} | self.included
        depth = max((Path(name).parts.count("..") for name in contents), default=0)
        base = folder.joinpath(*Path(self.base).parts[1:][-depth:] if depth else ())
        base.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            if not (path := (base / name).resolve()).is_relative_to(folder.resolve()):
                raise InputError(f"The stored file name {name!r} leads out of its folder. The sweep is damaged.")
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                (partial := path.with_name(f".{os.getpid()}")).write_bytes(content)
                partial.replace(path)
        return base

    def home(self, scratch: Path) -> Path:
        """The job's own folder if this machine has it, and else a copy of the files that travel."""
        whole = all((Path(self.base) / name).exists() for name in [*self.files, *self.included, "."])
        return Path(self.base) if whole else self.unpack(scratch / self.digest)

    def load(self, factory: str, scratch: Path) -> Callable[..., Any]:
        """Import the factory as it was when the job was read, even if its files have changed since."""
        (where, function), home = split_factory(factory), self.home(scratch)
        if where.endswith(".py"):
            where = os.path.relpath(Path(self.base, where), self.base)
        if any(importlib.util.decode_source((home / name).read_bytes()) != text for name, text in self.files.items()):
            home = self.unpack(scratch / self.digest)
        roots = [home, (home / where).parent] if where.endswith(".py") else [home]
        if self.files:
            sys.path[:] = dict.fromkeys([*map(str, reversed(roots)), *sys.path])
            self._forget_namesakes(home, roots)
        module = self._import(where, home)
        if not callable(found := getattr(module, function, None)):
            own = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
            raise InputError(f"problem.factory: {where} has no function {function!r}. {suggest(function, own)}")
        return found

    def _import(self, where: str, home: Path) -> Any:
        if not where.endswith(".py"):
            try:
                return importlib.import_module(where)
            except ModuleNotFoundError as error:
                if not f"{where}.".startswith(f"{error.name}."):
                    raise
                advice = "Install it, or name a file beside the job, as in model.py:problem."
                raise InputError(f"problem.factory: there is no module {where!r}. {advice}") from None
        name = f"paretosweep_job_{self.digest}"  # the file's own name might be that of another module
        spec = importlib.util.spec_from_file_location(name, home / where)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        exec(compile(self.files[where], str(home / where), "exec"), vars(module))
        return module

    def _forget_namesakes(self, home: Path, roots: list[Path]) -> None:
        """Drop the local modules of another job, or of an earlier version of this one."""
        for path in (Path(os.path.normpath(home / name)) for name in self.files):
            for root in filter(path.is_relative_to, (Path(os.path.normpath(root)) for root in roots)):
                name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
                if name in _imported and _imported[name] != self.digest:
                    sys.modules.pop(name, None)
                if name not in sys.modules:
                    _imported[name] = self.digest
        importlib.invalidate_caches()


def scratch_folder(token: str) -> Path:
    """Where the workers of one run share files on this machine."""
    return Path(tempfile.gettempdir(), f"paretosweep-{token}")


def split_factory(factory: str) -> tuple[str, str]:
    where, _, function = BUILT_IN.get(factory, factory).rpartition(":")
    if not where or not function.isidentifier():
        advice = "Write file.py:function, package.module:function or a built-in name."
        hint = f"Did you mean '{factory}:problem'?" if factory.endswith(".py") else suggest(factory, BUILT_IN)
        raise InputError(f"problem.factory: {factory!r} names no factory. {advice} {hint}")
    return where, function


def _module_files(module: str, roots: list[Path]) -> Iterator[Path]:
    parts = module.split(".")
    for root in roots if parts[0] != "paretosweep" else ():
        for count in range(1, len(parts) + 1):
            stem = root.joinpath(*parts[:count])
            yield from filter(Path.is_file, (stem.with_name(f"{stem.name}.py"), stem / "__init__.py"))


def _local_imports(tree: ast.AST, path: Path, roots: list[Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = getattr(node, "level", 0), getattr(node, "module", None)
            for alias in node.names:
                module = f"{package}.{alias.name}" if package else alias.name
                yield from _module_files(module, [path.parents[level - 1]] if level else roots)


def _included(base: Path, patterns: list[str]) -> dict[str, bytes]:
    paths: set[Path] = set()
    for pattern in patterns:
        matches = [base / name for name in glob.glob(pattern, root_dir=base, recursive=True)]
        if not matches:
            raise InputError(f"include: {pattern!r} matches nothing in {base}. Paths start from the job's folder.")
        inner = [m / name for m in matches if m.is_dir() for name in glob.glob("**", root_dir=m, recursive=True)]
        paths.update(filter(Path.is_file, matches + inner))  # glob leaves out hidden files, such as .env
    if (size := sum(path.stat().st_size for path in paths)) > INCLUDE_LIMIT:
        advice = "Put large data where every node can read it."
        raise InputError(f"include: the files take {size >> 20} MiB; the limit is {INCLUDE_LIMIT >> 20}. {advice}")
    return {os.path.relpath(path, base): path.read_bytes() for path in paths}
