"""The on-call chat with a broken service of its own: blackboard chat examples/incident/live_chat.py"""

from .chat import agent, script
from .live import services

__all__ = ["agent", "demo_model", "services"]

demo_model = script()
