"""Find an agent from a file, a folder or `module:name`."""

import importlib
import importlib.util
import re
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from ..actions import Agent
from ..board import BlackboardError, InputError, digest


@dataclass(frozen=True)
class Loaded:
    """`services` is the module's list or mapping of that name, for `Injected` parameters.

    `demo_model` is its `ScriptedModel` of that name, for commands that are given no model.
    """

    agent: Agent
    services: dict[type, object]
    demo_model: object = None


def load_agent(reference: str) -> Loaded:
    match = re.fullmatch(r"(.+):([^\W\d]\w*)", reference)
    place, name = (match[1], match[2]) if match and not Path(reference).exists() else (reference, None)
    try:
        module = _import(place)
    except BlackboardError:
        raise
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if "importlib" not in f.filename][2:]
        where = f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
        if isinstance(error, SyntaxError):
            where = f" at {error.filename}:{error.lineno}"
        raise InputError(
            f"Importing {place} raised {type(error).__name__}{where}: {error}. Fix that first."
        ) from error
    agents = {key: value for key, value in vars(module).items() if isinstance(value, Agent)}
    name = name or ("agent" if "agent" in agents or len(agents) != 1 else next(iter(agents)))
    if name not in agents:
        raise InputError(
            f"{place} has no Agent named {name!r}. Write {place}:NAME, with one of: {', '.join(agents) or 'none'}."
        )
    given: Any = getattr(module, "services", ())
    given = () if isinstance(given, ModuleType) else given
    services = given if isinstance(given, dict) else {type(service): service for service in given}
    script = getattr(module, "demo_model", None)
    return Loaded(agents[name], services, script if getattr(script, "provider", None) == "scripted" else None)


def _import(place: str) -> ModuleType:
    path = Path(place).resolve()
    if path.is_dir():
        files = [file for name in ("agent.py", "main.py", "__init__.py") if (file := path / name).is_file()]
        if not files:
            raise InputError(f"The folder {place} has no agent.py. Name the file that defines the agent.")
        return _import_file(files[0])
    if path.is_file() and path.suffix == ".py":
        return _import_file(path)
    _search_first(Path.cwd())
    parts = place.split(".")
    if parts[-1] == "py" or not all(map(str.isidentifier, parts)) or not importlib.util.find_spec(parts[0]):
        raise InputError(
            f"There is no agent at {place!r}. Name a .py file, a folder with agent.py, or module:name."
        )
    return importlib.import_module(place)


def _import_file(file: Path) -> ModuleType:
    root = file.parent
    parts = [] if file.stem == "__init__" else [file.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    _search_first(root)
    _search_first(file.parent)
    top = root / parts[0]
    taken = sys.modules.get(parts[0]) or parts[0] in sys.stdlib_module_names
    if "." not in parts[0] and (not taken or Path(getattr(taken, "__file__", "") or "").is_relative_to(root)):
        _search_first(root)
        return importlib.import_module(".".join(parts))
    # Its name belongs to another module, so it gets one of its own.
    alias = f"_agent_{digest(str(top))[:12]}"
    if alias not in sys.modules:
        spec = importlib.util.spec_from_file_location(alias, top / "__init__.py" if top.is_dir() else file)
        assert spec and spec.loader
        sys.modules[alias] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[alias])
    return importlib.import_module(".".join([alias, *parts[1:]]))


def _search_first(folder: Path) -> None:
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
