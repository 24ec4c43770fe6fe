"""An exception, as the journal keeps it."""

import traceback
from pathlib import Path

from ...board import printable
from . import rows

_RUNTIME = str(Path(__file__).parents[1])
_LONGEST_TRACEBACK = 20_000


def describe_error(error: BaseException) -> str:
    return printable(f"{type(error).__name__}: {error}"[:5000])


def raised(node: str, step: str, error: BaseException, item: int | None = None) -> rows.Raised:
    """The row for an exception. Its traceback starts at the user's own code."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_RUNTIME):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    if len(text) > _LONGEST_TRACEBACK:
        half = _LONGEST_TRACEBACK // 2
        text = f"{text[:half]}\n({len(text) - 2 * half:,} characters left out)\n{text[-half:]}"
    content = {"error": describe_error(error), "traceback": printable(text)}
    return rows.Raised(node=node, step=step, item=item, content=content)
