"""The agent with a broken service of its own to mend: blackboard serve examples/incident/live.py"""

import atexit
from contextlib import ExitStack

from .agent import agent
from .service import running

__all__ = ["agent", "services"]

_open = ExitStack()
atexit.register(_open.close)
services = [_open.enter_context(running())[1]]
