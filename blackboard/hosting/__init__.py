"""What the command line, the console and the servers share: configuration, loading agents, and JSON."""

from ..board import parse_json
from ._agents import Loaded, load_agent
from ._config import Config, Person, from_environment, hash_token, load_config
from ._data import inputs_from, plain
from ._notices import Notices

__all__ = [
    "Config",
    "Loaded",
    "Notices",
    "Person",
    "from_environment",
    "hash_token",
    "inputs_from",
    "load_agent",
    "load_config",
    "parse_json",
    "plain",
]
