"""The `attachments` table, which holds each image or file once, and `attachment_uses`, which says what holds it.

In JSON an attachment is a data URL. `put` swaps each for a short reference, and `filled` swaps it back.
`share` does the same for a long text that many rows repeat, such as a system prompt. Its reference has no media type.
"""

import base64
import binascii
import hashlib
import re
from collections.abc import Collection, Iterable, Mapping

from sqlalchemy import bindparam, select

from ..board import DATA_URL, StoreError, to_json
from ._database import IDS, Tx
from ._dialects import DIALECTS
from .tables import attachment_uses, attachments

A = attachments.c
U = attachment_uses.c
# Python's encoder never escapes a slash, so no text of a user's can look like this.
_REFERENCE = re.compile(r'"\\/([\w/+.-]*):([0-9a-f]{64})"')
_ADD = {dialect: dialect.insert(attachments).on_conflict_do_nothing() for dialect in DIALECTS}
# Those who add a use do not wait for each other. A delete waits for them, and then sees their uses.
_KEEP = select(A.digest).where(A.digest == bindparam("which")).with_for_update(read=True, key_share=True)
_UNUSED = A.digest.in_(IDS), ~select(U.digest).where(U.digest == A.digest).exists()
_SEIZE = select(A.digest).where(A.digest.in_(IDS)).order_by(A.digest).with_for_update()
_DELETE = attachments.delete().where(*_UNUSED)
_USE = attachment_uses.insert()
_DATA = select(A.digest, A.data).where(A.digest.in_(IDS))
_DROP = attachment_uses.delete().where(U.owner.in_(IDS)).returning(U.digest)


def any_in(text: str | None) -> bool:
    return text is not None and ";base64," in text


def put(tx: Tx, owner: str, text: str, place: str = "") -> str:
    """`owner` is the run, request or record whose JSON this is, and `place` the part of it that can be erased alone."""
    found: dict[str, bytes] = {}

    def reference(url: re.Match[str]) -> str:
        try:
            data = base64.b64decode(url[2], validate=True)
        except binascii.Error:
            return url[0]
        if base64.b64encode(data).decode() != url[2]:
            return url[0]
        found[digest := hashlib.sha256(data).hexdigest()] = data
        return f'"\\/{url[1]}:{digest}"'

    short = DATA_URL.sub(reference, text) if any_in(text) else text
    _hold(tx, owner, place, found)
    return short


def share(tx: Tx, owner: str, text: str, place: str, strings: Iterable[str]) -> str:
    """Like `put`, for these strings in the JSON."""
    found = {}
    for string in strings:
        if (written := to_json(string)) in text:
            found[digest := hashlib.sha256(written.encode()).hexdigest()] = written.encode()
            text = text.replace(written, f'"\\/:{digest}"')
    _hold(tx, owner, place, found)
    return text


def _hold(tx: Tx, owner: str, place: str, found: Mapping[str, bytes]) -> None:
    for digest in sorted(found):
        while tx.one(_KEEP, which=digest) is None:
            tx.run(_ADD[tx.dialect], digest=digest, data=found[digest])
        tx.run(_USE, owner=owner, place=place, digest=digest)


def filled(tx: Tx, text: str) -> str:
    if '"\\/' not in text:
        return text
    wanted = {digest for _, digest in _REFERENCE.findall(text)}
    data = {row.digest: bytes(row.data) for row in tx.among(_DATA, wanted)}
    if missing := wanted - data.keys():
        raise StoreError(
            f"The attachment {min(missing)} is missing. It has just been erased, or the database is corrupt."
        )

    def in_full(found: re.Match[str]) -> str:
        media_type, digest = found.groups()
        if not media_type:
            return data[digest].decode()
        return f'"data:{media_type};base64,{base64.b64encode(data[digest]).decode()}"'

    return _REFERENCE.sub(in_full, text)


def drop(tx: Tx, owners: Collection[str], places: Collection[str] | None = None) -> None:
    """These no longer hold their attachments. One that nothing else holds is deleted."""
    if places is None:
        rows = tx.among(_DROP, owners)
    else:
        chosen = (
            attachment_uses.delete().where(U.owner.in_(list(owners)), U.place.in_(IDS)).returning(U.digest)
        )
        rows = tx.among(chosen, places)
    if released := sorted({row.digest for row in rows}):
        tx.among(_SEIZE, released)
        tx.among(_DELETE, released)
