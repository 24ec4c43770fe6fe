"""The names, flags and routes that a release's manual shows are still there."""

import pkgutil
import tomllib
from pathlib import Path

import pytest
import typer

from blackboard import Runtime
from blackboard.cli import app
from blackboard.console import create_app
from blackboard.hosting import Config

SHOWN = tomllib.loads(Path(__file__).with_name("0005").joinpath("manual.toml").read_text())


@pytest.mark.parametrize("owner", SHOWN["names"])
def test_each_name_can_be_imported(owner):
    found = pkgutil.resolve_name(owner)
    assert [name for name in SHOWN["names"][owner].split() if not hasattr(found, name)] == []


def test_each_command_takes_its_flags():
    root = typer.main.get_command(app)
    for path, flags in SHOWN["flags"].items():
        command = root
        for word in path.split():
            command = command.commands[word]
        taken = {flag for param in command.params for flag in param.opts}
        assert set(flags.split()) - taken == set(), path


def test_each_route_takes_its_parameters():
    with Runtime() as rt:
        described = create_app(rt, Config(principals={"lead": {"token_sha256": "0" * 64}})).openapi()
    for route, parameters in SHOWN["routes"].items():
        method, path = route.split()
        operation = described["paths"][path][method.lower()]
        taken = {one["name"] for one in operation.get("parameters", ())}
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
        if model := body.get("schema", {}).get("$ref"):
            taken |= set(described["components"]["schemas"][model.rpartition("/")[2]]["properties"])
        assert set(parameters.split()) - taken == set(), route
