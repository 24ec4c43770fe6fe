"""What a prompt is made of: text, images, files, and messages that hold them. All can lie on the board."""

import base64
import binascii
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from ._errors import InputError
from ._payloads import explain_invalid
from ._text_files import decode_text

MAX_ATTACHMENT = 10_000_000
PDF = "application/pdf"
_IMAGE_SIGNS = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
_IMAGE_TYPES = (*_IMAGE_SIGNS.values(), "image/webp")


class Attachment(BaseModel):
    """What `Image` and `File` share. In JSON, `data` is a data URL or plain Base64."""

    __stored_name__ = "blackboard:Attachment"
    __is_attachment__ = True
    model_config = ConfigDict(defer_build=True, frozen=True, extra="forbid")

    data: bytes
    media_type: str = ""
    name: str = ""

    def __init__(
        self,
        content: bytes | str | os.PathLike[str] | None = None,
        media_type: str | None = None,
        /,
        **fields: Any,
    ) -> None:
        if isinstance(content, os.PathLike):
            fields = {"name": Path(content).name, "data": _read(Path(content))} | fields
        elif content is not None:
            fields["data"] = self._from_text(content) if isinstance(content, str) else content
        try:
            super().__init__(**fields | ({"media_type": media_type} if media_type else {}))
        except ValidationError as error:
            cause = explain_invalid(error).replace("value: ", "").replace("Value error, ", "")
            raise InputError(f"That is not a usable {type(self).__name__}: {cause}.") from None

    @classmethod
    def _from_text(cls, text: str) -> bytes:
        raise InputError(f"{cls.__name__}() takes bytes or a pathlib.Path, not a string. It fetches no URL.")

    @classmethod
    def _type_of(cls, data: bytes, stated: str) -> str:
        raise ValueError("make an Image or a File")

    @model_validator(mode="before")
    @classmethod
    def _with_type(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(data := given.get("data"), bytes | bytearray | str):
            return given
        stated = given.get("media_type") or ""
        if isinstance(data, str):
            header, _, encoded = data.rpartition(",") if data.startswith("data:") else ("", "", data)
            _check_size(len(encoded) * 3 // 4 - 2)
            stated = stated or header.removeprefix("data:").partition(";")[0]
            try:
                data = base64.b64decode("".join(encoded.split()), validate=True)
            except (binascii.Error, ValueError):
                raise ValueError(
                    "data= as a string must be Base64; pass the bytes themselves instead"
                ) from None
        _check_size(len(data))
        if not data:
            raise ValueError("it is empty; pass the file's content")
        return given | {"data": bytes(data), "media_type": cls._type_of(bytes(data), str(stated).lower())}

    @field_serializer("data", when_used="json")
    def _as_url(self, data: bytes) -> str:
        return self.url

    @property
    def encoded(self) -> str:
        """The data in Base64."""
        return base64.b64encode(self.data).decode()

    @property
    def url(self) -> str:
        """The data as a data URL, such as an `<img src=...>` takes."""
        return f"data:{self.media_type};base64,{self.encoded}"

    def __repr__(self) -> str:
        name = f"{self.name!r}, " if self.name else ""
        mark = hashlib.sha256(self.data).hexdigest()[:16]
        return f"{type(self).__name__}({name}{self.media_type}, {len(self.data):,} bytes, sha256 {mark})"

    __str__ = __repr__


class Image(Attachment):
    """A PNG, JPEG, GIF or WebP picture for a model, of up to 10 MB: `Image(data)` or `Image(Path("photo.jpg"))`.

    Its `media_type` is read from the data.

    Raises:
        InputError: The data is empty, too large, or in another format.
    """

    __stored_name__ = "blackboard:Image"

    if TYPE_CHECKING:

        def __init__(
            self,
            content: bytes | str | os.PathLike[str] | None = None,
            media_type: str | None = None,
            /,
            **fields: Any,
        ) -> None:
            """A type checker would otherwise make one from the fields, which takes no positional argument."""

    @classmethod
    def _type_of(cls, data: bytes, stated: str) -> str:
        if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
            return "image/webp"
        found = next((kind for sign, kind in _IMAGE_SIGNS.items() if data.startswith(sign)), stated)
        if found not in _IMAGE_TYPES:
            raise ValueError("it is not a PNG, JPEG, GIF or WebP; convert it to one of those")
        return found


class File(Attachment):
    """A PDF or a text file for a model, of up to 10 MB: `File(data, name="bill.pdf")` or `File(Path("bill.pdf"))`.

    A string is taken as the text itself, never as a path.

    Raises:
        InputError: The data is empty, too large, or in another format.
    """

    __stored_name__ = "blackboard:File"

    if TYPE_CHECKING:

        def __init__(
            self,
            content: bytes | str | os.PathLike[str] | None = None,
            media_type: str | None = None,
            /,
            **fields: Any,
        ) -> None:
            """As for `Image`."""

    @classmethod
    def _from_text(cls, text: str) -> bytes:
        return text.encode(errors="surrogatepass")

    @classmethod
    def _type_of(cls, data: bytes, stated: str) -> str:
        if data.startswith(b"%PDF-") or (stated == PDF and b"%PDF" in data[:1024]):
            return PDF
        try:
            decode_text(data, "it")
            readable = stated != PDF
        except InputError:
            readable = False
        if not readable:
            raise ValueError("it is neither a PDF nor UTF-8 text; convert it, or pass a picture as an Image")
        plain = stated.partition(";")[0].strip()
        if plain.startswith("text/") and plain[5:].replace("-", "").isalnum():
            return plain
        return "text/plain"

    @property
    def text(self) -> str | None:
        """Its text, or None for a PDF."""
        if self.media_type == PDF:
            return None
        return decode_text(self.data, "The file")


Part: TypeAlias = str | Image | File


class Message(BaseModel):
    """One turn of a conversation. Make one with `Message.user(...)` or `Message.assistant(...)`.

    In JSON it is `{"role": "user", "parts": ["What broke?", {"data": "data:image/png;base64,..."}]}`, or just
    `{"text": "What broke?"}`.

    Attributes:
        role: "user" or "assistant".
        parts: Its strings, images and files, in order.
    """

    __stored_name__ = "blackboard:Message"
    # For one that `Recall.messages` gave: the tool calls behind it. That is no field, and a copy does not have it.
    __slots__ = ("__recalled__",)
    model_config = ConfigDict(defer_build=True, extra="forbid")

    role: Literal["user", "assistant"] = "user"
    parts: list[Part]

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        if isinstance(given, dict) and "text" in given and isinstance(parts := given.get("parts", []), list):
            return {key: item for key, item in given.items() if key != "text"} | {
                "parts": [given["text"], *parts]
            }
        return given

    @field_validator("parts", mode="before")
    @classmethod
    def _typed(cls, parts: Any) -> Any:
        if type(parts) is list:
            return [attachment(**part) if isinstance(part, dict) else part for part in parts]
        return parts

    @classmethod
    def user(cls, *parts: Part) -> Self:
        """Make a message from a person, such as `Message.user("What broke?", Image(data))`.

        Args:
            parts: Strings, images and files, in order.
        """
        return cls(role="user", parts=_checked(parts))

    @classmethod
    def assistant(cls, *parts: Part) -> Self:
        """Make a message from the model: something that it said earlier, or a reply to the person.

        Args:
            parts: Its text. Only a user's message can hold attachments.
        """
        return cls(role="assistant", parts=_checked(parts))

    @property
    def text(self) -> str:
        """Its strings, one to a line, without its attachments."""
        return "\n".join(part for part in self.parts if isinstance(part, str))


PromptLike: TypeAlias = Part | Message | Sequence[Part | Message]


def attachment(**fields: Any) -> Image | File:
    """Whichever of the two the data is."""
    try:
        return Image(**fields)
    except InputError:
        if str(fields.get("media_type") or fields.get("data")).removeprefix("data:").startswith("image/"):
            raise
    return File(**fields)


def _checked(parts: Sequence[object]) -> list[Any]:
    for part in parts:
        if not isinstance(part, str | Image | File):
            if isinstance(part, bytes | Path):
                remedy = "Wrap it as Image(data) or File(data)"
            else:
                remedy = "Pass each by itself"
            raise InputError(
                f"A message holds strings, Image and File, not a {type(part).__name__}. {remedy}."
            )
    if not parts:
        raise InputError("A message needs something to say. Pass a string, an Image or a File.")
    return list(parts)


def _check_size(size: int) -> None:
    if size > MAX_ATTACHMENT:
        raise InputError(
            f"it takes {size:,} bytes, over the limit of {MAX_ATTACHMENT:,}; shrink it or split it"
        )


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_ATTACHMENT + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) > MAX_ATTACHMENT:
        raise InputError(f"{path} is over the limit of {MAX_ATTACHMENT:,} bytes. Shrink it or split it.")
    return data


class Conversation(BaseModel):
    """The requesting person's own turns in the run's thread, oldest first."""

    turns: list[str]
