"""Loaded by pytest. It keeps tests, and the processes that they start, from reaching a hosted model."""

import os


def pytest_configure() -> None:
    os.environ.setdefault("BLACKBOARD_LOCAL_MODELS_ONLY", "1")
