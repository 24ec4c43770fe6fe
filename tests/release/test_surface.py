"""Nothing that a release offered has gone, changed its meaning or become compulsory."""

import json
from pathlib import Path

import griffe
import pytest

from tests.release import surface

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/api.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def kept(release, name):
    return json.loads((release / f"{name}.json").read_text())


def api_breaks(old, new):
    def parsed(name, lines):
        return griffe.visit(name.replace(".", "_"), Path(f"{name}.py"), "\n".join(lines))

    return [
        f"{breakage.obj.path}: {breakage.kind.value}"
        for name in old
        for breakage in griffe.find_breaking_changes(parsed(name, old[name]), parsed(name, new[name]))
        # The snapshot has "..." where it could not tell an option's default.
        if breakage.kind is not griffe.BreakageKind.PARAMETER_CHANGED_DEFAULT
        or breakage.old_value.default != "..."
    ]


def option_breaks(old, new):
    found = [f"{name} is gone" for name in old.keys() - new.keys()]
    for name in old.keys() & new.keys():
        offered = {option.rstrip("!") for option in new[name]}
        found += [f"{name} lost {one}" for one in old[name] if one.rstrip("!") not in offered]
        found += [f"{name} now needs {one}" for one in new[name] if one[-1] == "!" and one not in old[name]]
    return sorted(found)


@each_release
def test_the_python_api_is_kept(release):
    assert api_breaks(kept(release, "api"), surface.python_api()) == []


@each_release
def test_the_commands_and_their_flags_are_kept(release):
    assert option_breaks(kept(release, "commands"), surface.commands()) == []


@each_release
def test_the_consoles_routes_are_kept(release):
    assert option_breaks(kept(release, "routes"), surface.routes()) == []


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("def send(", "def deliver("),
        ("scope=...", "place=..."),
        ("reason=''", "reason"),
        ("DONE = ", "FINISHED = "),
    ],
)
def test_the_comparison_notices_a_break(was, now):
    old = kept(RELEASES[0], "api")
    assert api_breaks(old, json.loads(json.dumps(old).replace(was, now)))
    assert option_breaks({"a": ["x", "y"], "b": []}, {"a": ["x!"]}) == [
        "a lost y",
        "a now needs x!",
        "b is gone",
    ]
