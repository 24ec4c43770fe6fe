"""The text in a file that a person saved."""

from pathlib import Path

import webencodings

from ._errors import InputError
from ._validation import MAX_TEXT

_MAX_FILE = 200 * MAX_TEXT


def decode_text(data: bytes, what: str) -> str:
    """UTF-8, or what a byte order mark says. `what` names the data in an error."""
    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeError as error:
        raise InputError(f"{what} is not UTF-8 text, or is damaged. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{what} holds NUL characters, so it is not UTF-8 text. Save it as UTF-8.")
    return text


def read_text(path: Path) -> str:
    """Every line ends with a line feed, whatever the file used."""
    try:
        if not path.is_file():
            raise InputError(f"There is no file {path}. Check the path.")
        if path.stat().st_size > _MAX_FILE:
            raise InputError(f"{path} is over {_MAX_FILE:,} bytes. Split it.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    return decode_text(data, str(path)).replace("\r\n", "\n").replace("\r", "\n")
