"""What the command line and the console share: the config, loading agents, and what an operator may see and do."""

from ..board import parse_json
from ._config import Config, load_config

__all__ = ["Config", "load_config", "parse_json"]
