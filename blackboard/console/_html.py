"""What the pages share: the templates, their filters, and paging."""

import json
import re
import secrets
from pathlib import Path
from typing import Annotated, Any

import jinja2
from fastapi import Depends, Form, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import Markup, escape
from starlette.datastructures import FormData

from ..board import Authority, printable
from ..hosting._data import plain
from ..hosting.inbox import correctable_arguments
from ._limits import MAX_ANSWER
from ._sessions import COOKIE, form_token
from ._values import as_text, diff, edits_in

Field = Annotated[str, Form()]
Offset = Annotated[int, Query(ge=0, le=1_000_000_000)]
FOLDER = Path(__file__).with_name("templates")
PAGE = 50
_ID = re.compile(r"\b(run|req|grt|mem|obs)_[0-9a-f]{16}\b")
_PATHS = {"run": "runs", "req": "requests", "grt": "grants", "mem": "memory", "obs": "memory"}
# An address can only choose among these, so no link can put its own words on a page.
_NOTICES = {
    "answered": "Your answer was recorded.",
    "answered-late": "Your answer was recorded. The run had ended, so nothing is tried again unless you rerun it.",
    "started": "The run was started.",
    "started-already": "The run was started. The form came twice, and made only this one run.",
    "cancelled": "The run was cancelled.",
    "ended-already": "The run had ended already, so nothing was changed.",
    "added": "It was added to memory.",
    "added-already": "It is in memory. You had sent it before, so it was not added twice.",
    "forbidden": "The rule was added.",
    "confirmed": "You have confirmed it.",
    "confirmed-already": "You have confirmed it. Confirming it again adds nothing.",
}


def _linked(text: object) -> Markup:
    def link(found: re.Match[str]) -> str:
        return f'<a href="/{_PATHS[found[1]]}/{found[0]}">{found[0]}</a>'

    return Markup(_ID.sub(link, str(escape(printable(str(text))))))


def page_of(text: str) -> str | None:
    """The address of a run, request, grant or record, if the text is its whole id."""
    found = _ID.fullmatch(text.strip())
    return f"/{_PATHS[found[1]]}/{found[0]}" if found else None


def _in_page_words(error: str) -> str:
    """Errors name Python's arguments, which someone at a page cannot pass."""
    box = "“Let effects happen again”"
    error = error.replace("pass repeat_effects=True", f"tick {box}")
    error = error.replace("Pass repeat_effects=True", f"Tick {box}")
    return error.replace(
        "Name its agent, with agent= or --agent.", "Serve this console with its agent loaded."
    )


def _pretty_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(FOLDER),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_TEMPLATES.filters |= {
    "level": lambda authority: Authority(max(authority, 0)).name,
    "as_json": _pretty_json,
    "linked": _linked,
    "plain": plain,
    "words": lambda name: name.replace("_", " "),
    "time": lambda at: f"{at:%Y-%m-%d %H:%M} UTC",
}
_TEMPLATES.globals |= {
    "as_text": as_text,
    "correctable_arguments": correctable_arguments,
    "diff": diff,
    "edits_in": edits_in,
    # A browser may double each line break, and each field has its headers.
    "fits_a_form": lambda value: len(_pretty_json(value).encode(errors="replace")) < MAX_ANSWER // 2,
    "fresh_key": lambda: secrets.token_hex(16),
}


def page(request: Request, name: str, status: int = 200, **values: Any) -> HTMLResponse:
    usual = {
        "desk": getattr(request.state, "desk", None),
        "csrf": form_token(request.cookies.get(COOKIE, "")),
        "notice": _NOTICES.get(request.query_params.get("notice", "")),
        "has_provider": request.app.state.provider is not None,
        "path": request.url.path,
        "error": None,
    }
    if values.get("error"):
        values["error"] = _in_page_words(values["error"])
    return HTMLResponse(_TEMPLATES.get_template(f"{name}.html").render(usual | values), status)


def to(path: str, notice: str = "") -> RedirectResponse:
    return RedirectResponse(f"{path}?notice={notice}" if notice else path, 303)


def next_page(request: Request, **changes: Any) -> str:
    """This address, with those parameters changed."""
    return f"{request.url.path}?{request.url.remove_query_params('notice').include_query_params(**changes).query}"


async def _whole_form(request: Request) -> FormData:
    return await request.form()


Sent = Annotated[FormData, Depends(_whole_form)]
"""For a form whose fields come from a schema."""
