"""Tell a notebook cell that runs again from a file that declares one name twice."""

import sys
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any


@dataclass(frozen=True, eq=False)
class Execution:
    """One run of a file or cell, and the namespace that it ran in."""

    namespace: dict[str, Any]
    code: CodeType
    cell: object
    """IPython compiles each statement of a cell apart, so there its counter says which run it was."""

    @classmethod
    def current(cls) -> "Execution | None":
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_name != "<module>" and not frame.f_code.co_name.startswith("<cell"):
            frame = frame.f_back
        if frame is None:
            return None
        get_shell = frame.f_globals.get("get_ipython")
        count = getattr(get_shell(), "execution_count", None) if callable(get_shell) else None
        return cls(frame.f_globals, frame.f_code, count and (count, frame.f_code.co_filename))

    def reruns(self, earlier: "Execution") -> bool:
        same_cell = self.code is earlier.code or (self.cell is not None and self.cell == earlier.cell)
        return self.namespace is earlier.namespace and not same_cell
