"""Answer an Alertmanager webhook by following a runbook: restart, and if that does not hold, roll back."""

import json
import re
from collections import Counter
from datetime import timedelta
from urllib.parse import quote

from pydantic import BaseModel, Field

from blackboard import Agent, Allow, Approved, Context, Injected, Promote, Reject, Remembered, Sleep, Verdict
from blackboard.rules import newer_than, said_by

from .service import Service


class Alert(BaseModel):
    status: str
    labels: dict[str, str]
    annotations: dict[str, str] = {}


class Webhook(BaseModel):
    alerts: list[Alert]


class Incident(BaseModel):
    alert: str = Field(description="The name of the alert, such as HighErrorRate.")


class AllClear(BaseModel): ...


class Metrics(BaseModel):
    error_rate: float


class Logs(BaseModel):
    lines: list[str]


class Deploys(BaseModel):
    versions: list[str]


class Diagnosis(BaseModel):
    signature: str
    error_rate: float
    previous_version: str | None


class Fix(BaseModel):
    kind: str
    version: str


class Healthy(BaseModel): ...


class Unhealthy(BaseModel): ...


class Watched(BaseModel): ...


class Stable(BaseModel): ...


class Recorded(BaseModel): ...


class Report(BaseModel):
    resolved: bool
    summary: str


class RememberedFix(Remembered):
    kind: str


class ApprovedShortcut(Approved):
    """Skip the restart. The rollback still needs its confirmation."""


WATCH = timedelta(minutes=5)

agent = Agent("incident", description="Diagnoses and fixes a failing service.", strict=True)


@agent.action(cost=0)
def triage(webhook: Webhook) -> Incident | AllClear:
    firing = [alert for alert in webhook.alerts if alert.status == "firing"]
    return Incident(alert=firing[0].labels.get("alertname", "unnamed")) if firing else AllClear()


@agent.action(cost=0.1, retry=2)
def read_metrics(incident: Incident, service: Injected[Service]) -> Metrics:
    samples = re.findall(
        r'^http_requests_total\{.*code="(\d+)".*\} (\S+)$', service.get("/metrics")[1], re.MULTILINE
    )
    total = sum(float(value) for _, value in samples)
    return Metrics(error_rate=sum(float(value) for code, value in samples if code >= "500") / (total or 1))


@agent.action(cost=0.1, retry=2)
def read_logs(incident: Incident, service: Injected[Service]) -> Logs:
    return Logs(lines=service.get("/logs")[1].splitlines())


@agent.action(cost=0.1, retry=2)
def read_deploys(incident: Incident, service: Injected[Service]) -> Deploys:
    return Deploys(versions=json.loads(service.get("/deploys")[1]))


@agent.action(cost=0.1)
def diagnose(incident: Incident, metrics: Metrics, logs: Logs, deploys: Deploys) -> Diagnosis:
    errors = Counter(line.removeprefix("ERROR ") for line in logs.lines if line.startswith("ERROR "))
    commonest = errors.most_common(1)[0][0] if errors else "no error logged"
    previous = deploys.versions[-2] if len(deploys.versions) > 1 else None
    return Diagnosis(
        signature=f"{incident.alert}: {commonest}"[:200],
        error_rate=metrics.error_rate,
        previous_version=previous,
    )


def is_failing(diagnosis: Diagnosis) -> bool:
    return diagnosis.error_rate > 0.05


def can_roll_back(diagnosis: Diagnosis) -> bool:
    return is_failing(diagnosis) and diagnosis.previous_version is not None


@agent.action(cost=1, when=is_failing, effect=True, idempotent=True)
def restart(diagnosis: Diagnosis, service: Injected[Service], ctx: Context) -> Fix:
    return Fix(kind="restart", version=service.post("/restart", ctx.idempotency_key))


@agent.guard(restart)
def only_once(ctx: Context) -> Allow | Reject:
    """In a chat, a model could ask for this agent again and again."""
    tried = any(call.name == "restart" for call in ctx.calls)
    return Reject("a restart has been tried in this conversation") if tried else Allow()


# The runbook's approval is this confirm=. No log line, memory or model can remove it.
@agent.action(cost=3, when=can_roll_back, effect=True, idempotent=True, confirm="sre")
def roll_back(diagnosis: Diagnosis, service: Injected[Service], ctx: Context) -> Fix:
    path = f"/rollback/{quote(diagnosis.previous_version or '', safe='')}"
    return Fix(kind="rollback", version=service.post(path, ctx.idempotency_key))


@agent.action(cost=0.5, when=can_roll_back, effect=True, idempotent=True, confirm="sre")
def roll_back_first(
    diagnosis: Diagnosis, shortcut: ApprovedShortcut, service: Injected[Service], ctx: Context
) -> Fix:
    return roll_back(diagnosis, service, ctx)


def signature(diagnosis: Diagnosis) -> str:
    return diagnosis.signature


@agent.promotion(key=signature)
def trust_known_fix(fix: RememberedFix, diagnosis: Diagnosis, ctx: Context) -> Verdict[ApprovedShortcut]:
    if fix.kind != "rollback":
        return Reject("the runbook already starts with a restart")
    return (
        said_by(fix, "sre")
        or newer_than(fix, timedelta(days=90), ctx)
        or Promote(ApprovedShortcut(), "an SRE vouched that only a rollback fixes this")
    )


@agent.action(cost=0.1)
def check_health(fix: Fix, service: Injected[Service]) -> Healthy | Unhealthy:
    return Healthy() if service.get("/health")[0] == 200 else Unhealthy()


@agent.action(cost=0)
def watch(healthy: Healthy) -> Sleep[Watched]:
    """A restart often helps only for a while."""
    return Sleep(Watched(), WATCH)


@agent.action(cost=0.1)
def check_again(watched: Watched, service: Injected[Service]) -> Stable | Unhealthy:
    return Stable() if service.get("/health")[0] == 200 else Unhealthy()


@agent.action(cost=0)
def record(diagnosis: Diagnosis, fix: Fix, stable: Stable, ctx: Context) -> Recorded:
    statement = f"A {fix.kind} fixed {diagnosis.signature}"
    ctx.remember(RememberedFix(statement=statement, kind=fix.kind), key=diagnosis.signature)
    return Recorded()


@agent.goal(value=20)
def report(diagnosis: Diagnosis, fix: Fix, recorded: Recorded, past: list[RememberedFix]) -> Report:
    """Fix the service, and report how."""
    before = "".join(f" Seen before ({one.provenance.authority.name}): {one.statement}." for one in past)
    return Report(
        resolved=True,
        summary=f"{diagnosis.signature} ended after a {fix.kind}; now on {fix.version}.{before}",
    )


@agent.goal(value=0)
def hand_over(diagnosis: Diagnosis) -> Report:
    """Leave it to a person, when no fix is left."""
    return Report(resolved=False, summary=f"The runbook has nothing more for {diagnosis.signature}.")


@agent.goal(value=0)
def stand_down(all_clear: AllClear) -> Report:
    return Report(resolved=True, summary="No alert is firing.")
