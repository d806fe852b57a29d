"""Importing the user's factory."""

import importlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from paretosweep.errors import InputError, suggest
from paretosweep.job.source import Source, import_roots, split_factory

_source_of_module: dict[str, str] = {}  # the digest of the Source that each local module was imported from


def import_factory(factory: str, source: Source, scratch: Path) -> Callable[..., Any]:
    """Import the factory as it was when the job was read, even if its files have changed since."""
    where, function = split_factory(factory)
    if where.endswith(".py"):
        where = os.path.relpath(Path(source.base, where), source.base)
    folder = source.working_folder(scratch)
    if _has_changed(source, folder):
        folder = source.unpack(scratch / source.digest)
    if source.files:
        roots = import_roots(where, folder)
        sys.path[:] = dict.fromkeys([*map(str, reversed(roots)), *sys.path])
        _forget_stale_modules(source, folder, roots)

    module = _import_file(where, source, folder, scratch) if where.endswith(".py") else _import_module(where)
    found = getattr(module, function, None)
    if not callable(found):
        defined = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise InputError(f"problem.factory: {where} has no function {function!r}. {suggest(function, defined)}")
    return found


def _has_changed(source: Source, folder: Path) -> bool:
    on_disk = {name: importlib.util.decode_source((folder / name).read_bytes()) for name in source.files}
    return on_disk != source.files


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):  # something that the module itself imports
            raise
        advice = "Install it, or name a file beside the job, as in model.py:problem."
        raise InputError(f"problem.factory: there is no module {name!r}. {advice}") from None


def _import_file(file: str, source: Source, folder: Path, scratch: Path) -> ModuleType:
    name = f"paretosweep_job_{source.digest}"  # the file's own name might be that of another module
    path = os.path.normpath(folder / file)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    _make_importable(name, source.files[file], path, scratch / "modules")
    try:
        exec(compile(source.files[file], path, "exec"), vars(module))
    except ImportError as error:
        if "relative import" not in str(error):
            raise
        advice = "Name the factory by its module, as in package.module:problem, or import by full names."
        raise InputError(
            f"problem.factory: a relative import fails in {file}, which runs as a file. {advice}"
        ) from None
    return module


def _make_importable(name: str, code: str, path: str, folder: Path) -> None:
    """A loader's process that is spawned imports the module of its Dataset by name, along this process's path."""
    folder.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=folder, delete=False) as file:
        file.write(f"__file__ = {path!r}\nexec(compile({code!r}, __file__, 'exec'))\n")
    os.replace(file.name, folder / f"{name}.py")  # other workers may be reading it
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _forget_stale_modules(source: Source, folder: Path, roots: list[Path]) -> None:
    """Drop the local modules of another job, or of an earlier version of this one."""
    for file in source.files:
        for name in _module_names(folder / file, roots):
            if _source_of_module.get(name, source.digest) != source.digest:
                sys.modules.pop(name, None)
            if name not in sys.modules:
                _source_of_module[name] = source.digest
    importlib.invalidate_caches()


def _module_names(path: Path, roots: list[Path]) -> list[str]:
    relative_paths = [Path(os.path.relpath(path, root)) for root in roots]
    below = [relative for relative in relative_paths if ".." not in relative.parts]
    return [".".join(relative.with_suffix("").parts).removesuffix(".__init__") for relative in below]
