"""Bring files into memory, keep them up to date there, and export memory as files."""

from ._exports import write_records
from ._file_claims import identity, parts_of
from ._files import Item, read_items, read_skills
from ._sync import note_revocation, sync

__all__ = [
    "Item",
    "identity",
    "note_revocation",
    "parts_of",
    "read_items",
    "read_skills",
    "sync",
    "write_records",
]
