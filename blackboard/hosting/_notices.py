"""Tell people that something waits for them, by a signed webhook. Each notice is sent at least once."""

import asyncio
import http.client
import json
import logging
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from .._runtime import Runtime, host_of
from ..board import InputError, StoreError, backoff, printable
from ..store import outbox, records, requests
from ._config import Config, from_environment

_log = logging.getLogger("blackboard.webhook")
_LOOK_SECONDS = 2
_TIMEOUT_SECONDS = 10
_LONGEST_PAUSE = 3600
_LONGEST_TEXT = 1000
_WANTS = {"outcome": "word of its outcome", "value": "a value"}


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *given: Any) -> None:
        return None


def _signer(secret: str) -> Webhook:
    try:
        return Webhook(secret if secret.startswith("whsec_") else secret.encode())
    except (ValueError, EmptyWebhookSecretError):
        raise InputError(
            "The webhook's secret starts with whsec_, but what follows is not base64. Check that you copied all of it."
        ) from None


class Notices:
    """Any number of processes may send from one database, since each claims a notice before it does."""

    def __init__(self, rt: Runtime, config: Config) -> None:
        assert config.webhook and config.console_url
        hook = config.webhook
        self._db = host_of(rt).db
        self._console = config.console_url.rstrip("/")
        self._url = hook.url or from_environment(str(hook.url_env), "the webhook's address")
        self._signer = _signer(
            hook.secret or from_environment(str(hook.secret_env), "the secret that signs the webhook")
        )
        self._include_text = hook.include_text
        if not self._url.startswith(("http://", "https://")):
            raise InputError(f"{hook.url_env} must hold an http or https address. Correct it.")

    async def keep_sending(self, until: asyncio.Event) -> None:
        while not until.is_set():
            try:
                await asyncio.to_thread(self.send_due)
            except StoreError as error:
                _log.warning("could not look for notices to send: %s", error)
            with suppress(TimeoutError):
                await asyncio.wait_for(until.wait(), _LOOK_SECONDS)

    def send_due(self) -> None:
        """Send the notices that are due. Stop at a failure, since the rest would only wait for the same timeout."""
        with self._db.read() as tx:
            # Read first, so that another process's new row is not taken for one whose request has closed.
            known = outbox.subjects(tx)
            now = tx.now
            waiting = {one.id: self._about_request(one) for one in requests.still_open(tx)}
            held = records.find(tx, {"waiting": True, "unexpired_at": now})
            waiting |= {one.id: self._about_memory(one) for one in held}
        if known.keys() != waiting.keys():
            with self._db.write(None) as tx:
                outbox.add(tx, waiting.keys() - known.keys())
                outbox.drop(tx, known.keys() - waiting.keys())
        for subject, notice in waiting.items():
            if (
                (due := known.get(subject, now)) is not None
                and due <= now
                and not self._send(subject, notice)
            ):
                return

    def _send(self, subject: str, notice: dict[str, Any]) -> bool:
        with self._db.write(None) as tx:
            attempt = outbox.claim(tx, subject, tx.now + 3 * _TIMEOUT_SECONDS)
        if attempt is None:
            return True
        pause = None
        try:
            self._post(subject, json.dumps(notice).encode())
        except (OSError, ValueError, http.client.HTTPException) as error:
            pause = backoff(attempt, 2, _LONGEST_PAUSE)
            # The address is left out, since a chat service's is itself a secret.
            cause = getattr(error, "code", None) or getattr(error, "reason", None) or type(error).__name__
            _log.warning("the webhook about %s failed (%s); trying again in %d s", subject, cause, pause)
            with suppress(AttributeError):
                error.close()  # type: ignore[union-attr]
        with self._db.write(None) as tx:
            outbox.put_off(tx, subject, pause and tx.now + pause)
        return pause is None

    def _post(self, id: str, body: bytes) -> None:
        """Signed as the Standard Webhooks specification says."""
        at = datetime.now(UTC)
        headers = {
            "webhook-id": id,
            "webhook-timestamp": str(int(at.timestamp())),
            "webhook-signature": self._signer.sign(id, at, body.decode()),
        }
        request = urllib.request.Request(self._url, body, headers | {"content-type": "application/json"})
        urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()

    def _about_request(self, asked: requests.StoredRequest) -> dict[str, Any]:
        role = asked.terms["role"]
        line = f"{asked.step} in {asked.scope} waits for {_WANTS.get(asked.kind, 'a decision')}"
        if role:
            line += f" from the role {role}"
        facts = {"id": asked.id, "kind": asked.kind, "run_id": asked.run_id, "scope": asked.scope, "to": role}
        return self._notice(line, f"/requests/{asked.id}", asked.content.get("question", "")) | facts

    def _about_memory(self, row: records.StoredRecord) -> dict[str, Any]:
        line = f"A memory in {row.scope} waits to be {'reviewed' if row.doubts else 'released'}"
        return self._notice(line, f"/memory/{row.id}", row.text) | {
            "id": row.id,
            "kind": "memory",
            "scope": row.scope,
        }

    def _notice(self, line: str, path: str, words: str) -> dict[str, Any]:
        cut = f"{words[:_LONGEST_TEXT]} (cut)" if len(words) > _LONGEST_TEXT else words
        text = printable(f"{line}: {cut}" if self._include_text and words else f"{line}.")
        # Slack would read these as a mention or a link.
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return {"text": f"{text}\n{self._console}{path}", "url": f"{self._console}{path}"}
