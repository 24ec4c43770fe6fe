"""The YAML at the top of a Markdown file, as people write it."""

import re
from contextlib import suppress
from functools import cache
from typing import Any

from ...board import InputError, Number

_FRONT = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"^([\w-]+):(?=\s|$)", re.MULTILINE)
_TEXT = ("title", "status", "subject", "key")


def split_front_matter(text: str, where: str) -> tuple[dict[str, Any], str]:
    """The fields, with their names in lower case, and the rest of the text."""
    if not (front := _FRONT.match(text)):
        return {}, text
    fields = _load(front[1], where)
    if not isinstance(fields, dict):
        return {}, text
    return {str(name).lower(): value for name, value in fields.items()}, text[front.end() :]


def _load(text: str, where: str) -> Any:
    import yaml

    try:
        try:
            return _yaml(text) or (None if text.strip() else {})
        except yaml.YAMLError:
            if (fields := _key_by_key(text)) is None:
                raise
            return fields
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"{where} has front matter that is not YAML ({cause}). Quote values with a colon."
        ) from error


def _key_by_key(text: str) -> dict[str, Any] | None:
    """Other tools accept `description: Use when: asked` and `hint: [a] [b]`. Such a line is taken as its text."""
    import yaml

    before, *parts = _KEY.split(text)
    if any(line.strip() and not line.startswith("#") for line in before.split("\n")):
        return None
    fields: dict[str, Any] = {}
    for name, value in zip(parts[::2], parts[1::2], strict=True):
        with suppress(yaml.YAMLError):
            fields |= _yaml(f"{name}:{value}")
            continue
        first, *more = (line for line in value.split("\n") if not line.startswith("#"))
        # A line that is no key and no continuation may be a mistyped `authority`, which must not get lost in a value.
        if (
            not first.strip()
            or first.strip()[0] == "!"
            or any(line.strip() and line[0] != " " for line in more)
        ):
            return None
        fields[name] = " ".join(" ".join([first, *more]).split())
    return fields


def _yaml(text: str) -> Any:
    import yaml

    if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
        raise ValueError("aliases are not supported")
    fields = yaml.load(text, _loader())
    # YAML would read `subject: 0123` as 83, and `status: no` as False.
    written = yaml.compose(text, _loader())
    for key, node in written.value if written and isinstance(fields, dict) else ():
        if (
            str(key.value).lower() in _TEXT
            and isinstance(node, yaml.ScalarNode)
            and fields.get(key.value) is not None
        ):
            fields[key.value] = node.value
    return fields


@cache
def _loader() -> Any:
    """YAML's safe loader, with the digits of plain decimal numbers kept for `Decimal` fields."""
    import yaml

    class Loader(yaml.SafeLoader):
        def number(self, node: Any) -> float:
            plain = re.fullmatch(r"-?\d+\.\d+", node.value)
            return Number(node.value) if plain else self.construct_yaml_float(node)

        def time(self, node: Any) -> Any:
            with suppress(ValueError):
                return self.construct_yaml_timestamp(node)
            return node.value

    Loader.add_constructor("tag:yaml.org,2002:timestamp", Loader.time)
    Loader.add_constructor("tag:yaml.org,2002:float", Loader.number)
    return Loader
