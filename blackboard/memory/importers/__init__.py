"""Bring files into memory, keep them up to date there, and export memory as files."""

from ._exports import to_export, write_records
from ._file_claims import identity, parts_of, scopes_for
from ._files import read_items, read_skills
from ._items import Item
from ._sync import Part, note_revocation, sync

__all__ = [
    "Item",
    "Part",
    "identity",
    "note_revocation",
    "parts_of",
    "read_items",
    "read_skills",
    "scopes_for",
    "sync",
    "to_export",
    "write_records",
]
