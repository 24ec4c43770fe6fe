"""What the command line, the console and the servers share: configuration, loading agents, and JSON."""

from ._agents import Loaded, load_agent
from ._config import Config, hash_token, load_config
from ._data import inputs_from, parse_json, plain

__all__ = [
    "Config",
    "Loaded",
    "hash_token",
    "inputs_from",
    "load_agent",
    "load_config",
    "parse_json",
    "plain",
]
