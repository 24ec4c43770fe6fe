"""Put the base's settings into a copy of a commit, so that a change cannot loosen its own review."""

import json
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path, PurePosixPath

from . import git
from .policy import ChangedCode

_USUAL_RULES = ["E9", "F", "B"]
_VERSIONS = {
    ("project", "requires-python"): re.compile(r"(?:>=?|~=|==)\s*3\.(\d{1,2})"),
    ("tool", "ruff", "target-version"): re.compile(r"py3(\d{1,2})"),
    ("target-version",): re.compile(r"py3(\d{1,2})"),
}


def use_base_files(tree: str, change: ChangedCode, wanted: Callable[[PurePosixPath], bool]) -> None:
    for path in [path for path in Path(tree).rglob("*") if path.is_file()]:
        if wanted(PurePosixPath(path.relative_to(tree).as_posix())):
            path.unlink()
    for name, (mode, blob) in git.listing(change.repo, change.base).items():
        if mode not in (git.SUBMODULE, git.LINK) and wanted(PurePosixPath(name)):
            try:
                (path := Path(tree, git.on_disk(name))).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(git.content(change.repo, blob))
                path.chmod(int(mode, 8) & 0o777)
            except (FileExistsError, NotADirectoryError):
                # The folder that it applied to has become a file.
                continue
            except IsADirectoryError:
                raise git.ReviewError(
                    f"The change puts a folder where the base has {name}. Rename it."
                ) from None


def use_base_ruff_settings(tree: str, change: ChangedCode) -> None:
    # Any TOML file may be one that the settings extend.
    use_base_files(tree, change, lambda path: path.suffix == ".toml")
    _take_newer_python(tree, change)
    if not _has_ruff_settings(tree):
        # This also keeps ruff from using the settings of whoever runs the review. It still reads requires-python.
        Path(tree, "ruff.toml").write_text(f"lint.select = {json.dumps(_USUAL_RULES)}")


def _take_newer_python(tree: str, change: ChangedCode) -> None:
    """The one setting that counts at once: a change that drops an old Python may use the newer syntax."""
    edited = [file.path for file in change.files if file.path.endswith(".toml") and not file.deleted]
    head = git.listing(change.repo, change.head) if edited else {}
    for name in edited:
        if not (path := Path(tree, git.on_disk(name))).is_file() or head[name][0] == git.SUBMODULE:
            continue
        text = path.read_bytes()
        for keys, pattern in _VERSIONS.items():
            old = pattern.search(_setting(text, keys))
            new = pattern.search(_setting(git.content(change.repo, head[name][1]), keys))
            if old and new and int(new[1]) > int(old[1]):
                line = re.compile(
                    rb"(%s\W*=\s*[\"'])%s" % (keys[-1].encode(), re.escape(old.string.encode()))
                )
                text = line.sub(rb"\g<1>" + old.string.replace(old[0], new[0]).encode(), text)
        path.write_bytes(text)


def _setting(toml: bytes, keys: tuple[str, ...]) -> str:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return str(reduce(getitem, keys, tomllib.loads(toml.decode("utf-8-sig"))))
    return ""


def _has_ruff_settings(tree: str) -> bool:
    with suppress(OSError, ValueError):
        if "ruff" in tomllib.loads(Path(tree, "pyproject.toml").read_text("utf-8-sig")).get("tool", {}):
            return True
    return any(Path(tree, name).is_file() for name in ("ruff.toml", ".ruff.toml"))
