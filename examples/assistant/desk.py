"""Mail, a calendar and web pages, played by local files. Put your own services in its place."""

import json
from dataclasses import dataclass, field
from pathlib import Path

DATA = Path(__file__).with_name("data")


def _load(name: str):
    return json.loads((DATA / name).read_text())


@dataclass
class Desk:
    """What is sent or booked lasts only as long as the process."""

    contacts: dict[str, str] = field(default_factory=lambda: _load("contacts.json"))
    calendar: list[dict[str, str]] = field(default_factory=lambda: _load("calendar.json"))
    sent: list[tuple[str, str]] = field(default_factory=list)

    def inbox(self) -> list[str]:
        return [file.read_text() for file in sorted((DATA / "inbox").iterdir())]

    def page(self, url: str) -> str:
        pages = {f"https://example.org/{file.stem}": file for file in (DATA / "pages").iterdir()}
        if url not in pages:
            raise LookupError("There is no such page.")
        return pages[url].read_text()
