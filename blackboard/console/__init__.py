"""The review console: pages for people, and a JSON API."""

from ..board import needs_extra

with needs_extra("console"):
    import python_multipart  # noqa: F401  (FastAPI would miss it only when a form is declared)

    from ._app import create_app

__all__ = ["create_app"]
