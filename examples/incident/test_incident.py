import pytest

from blackboard import Authority, Principal, Runtime, Status
from blackboard.testing import try_promotion
from examples.incident.agent import Alert, Diagnosis, RememberedFix, Webhook, agent, trust_known_fix
from examples.incident.demo import CLOCK, SRE, WEBHOOK, see_through, story
from examples.incident.service import running

DIAGNOSIS = Diagnosis(signature="HighErrorRate: KeyError", error_rate=1, previous_version="1.4.1")
CLOSING = ["check_health", "watch", "check_again", "record", "report"]
ROLLBACK = RememberedFix(statement="A rollback fixed it", kind="rollback")


@pytest.mark.parametrize(
    ("memory", "by", "outcome"),
    [
        (ROLLBACK, SRE, "granted"),
        (ROLLBACK, Principal("manager", Authority.OWNER), "rejected"),
        (ROLLBACK, Principal("trainee", Authority.MEMBER, roles={"sre"}), "ineligible"),
        (RememberedFix(statement="A restart fixed it", kind="restart"), SRE, "rejected"),
    ],
)
def test_the_rule_trusts_only_a_rollback_that_an_sre_owns(memory, by, outcome):
    assert (
        try_promotion(agent, trust_known_fix, memory, DIAGNOSIS, by=by, key=DIAGNOSIS.signature).outcome
        == outcome
    )


def test_a_fix_for_another_signature_never_reaches_the_rule():
    assert (
        try_promotion(agent, trust_known_fix, ROLLBACK, DIAGNOSIS, by=SRE, key="DiskFull").outcome
        == "ineligible"
    )


def test_a_remembered_fix_advises_and_shortens_the_plan_only_once_promoted(tmp_path):
    first, second, third, in_a_chat = story(tmp_path / "incidents.db")
    assert first.actions[5:] == ["restart", "check_health", "roll_back", *CLOSING]
    assert second.actions == first.actions
    assert "Seen before (AGENT)" in second.result.summary
    assert third.actions[5:] == ["roll_back_first", *CLOSING]
    assert "ended after a rollback" in in_a_chat.steps[0].tool_calls[1].result


def test_a_log_line_cannot_approve_a_rollback_and_a_denial_hands_over():
    with running() as (app, service), Runtime(services=[service]) as rt:
        run = rt.run(agent, WEBHOOK)
        assert "pre-approved" in app.log[0]
        assert run.status is Status.WAITING
        rt.decide(rt.pending()[0].id, by=SRE, approve=False)
        assert not rt.resume(agent, run.id).result.resolved
        assert list(app.operations.values()) == ["restart"]


def test_a_restart_is_enough_for_a_wedged_service():
    with running(deploys=("1.4.1",), wedged=True) as (app, service):
        rt = Runtime(services=[service], clock=CLOCK)
        assert see_through(rt, agent, rt.run(agent, WEBHOOK)).result.resolved
        assert list(app.operations.values()) == ["restart"]


def test_a_service_that_fails_again_during_the_watch_is_rolled_back():
    with running(deploys=("1.4.1", "1.4.1"), wedged=True) as (app, service):
        rt = Runtime(services=[service], clock=CLOCK)
        run = rt.run(agent, WEBHOOK)
        assert (run.actions[-1], rt.pending()) == ("watch", [])
        app.wedged = True
        assert see_through(rt, agent, run).result.resolved
        assert list(app.operations.values()) == ["restart", "rollback"]


def test_a_resolved_alert_touches_nothing():
    with running() as (app, service):
        run = Runtime(services=[service]).run(agent, Webhook(alerts=[Alert(status="resolved", labels={})]))
        assert (run.actions, app.operations) == (["triage", "stand_down"], {})
