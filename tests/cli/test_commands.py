import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from blackboard.cli import main

AGENT = """
from pydantic import BaseModel
from blackboard import *

class Order(BaseModel):
    cents: int
    note: str = ""
class Paid(BaseModel):
    how: str
class Spare(BaseModel): ...
class Absent(BaseModel): ...
class CliLimit(Remembered):
    cents: int
class Fast(Approved): ...

agent = Agent("shop")

@agent.promotion
def allow(limit: CliLimit, order: Order) -> Verdict[Fast]:
    return Escalate(Fast(), to="lead")
@agent.goal
def fast(order: Order, ok: Fast) -> Paid:
    return Paid(how="fast")
@agent.goal(cost=5)
def slow(order: Order) -> Paid:
    print("chatter")
    return Paid(how=f"slow {order.note} {1 // order.cents}")
@agent.goal(cost=0)
def never(absent: Absent) -> Paid: ...
@agent.action
def idle(order: Order) -> Spare: ...

teller = Agent("teller")
@teller.action(effect=True)
def pay(order: Order) -> Paid:
    raise OSError("reset")
@teller.goal
def ask(paid: Paid) -> Wait[Spare]:
    return Wait("Anything else?")
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    (path := tmp_path_factory.mktemp("agent") / "cli_shop.py").write_text(AGENT)
    return str(path)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def call(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["blackboard", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        out, err = capsys.readouterr()
        assert exit.value.code == code, out + err
        return json.loads(out) if "--json" in arguments else out + err

    return call


def limit(cli, shop, *more):
    return cli(
        "memory",
        "add",
        "small is fine",
        "--type",
        "CliLimit",
        "--set",
        "cents=5",
        "--agent",
        shop,
        "--json",
        *more,
    )


def test_each_status_has_its_exit_code_and_json_stays_clean(cli, shop):
    assert cli("run", shop, "--set", "cents=1", "--set", "note=[1]", "--json")["result"] == {
        "how": "slow [1] 1"
    }
    assert "ZeroDivisionError" in cli("run", shop, "--input", '{"cents": 0}', code=1)
    assert "needs Order" in cli("run", shop, code=4)
    assert "budget" in cli("run", shop, "--set", "cents=1", "--max-steps", "1", code=5)
    assert [run["status"] for run in cli("runs", "--json")] == ["STOPPED", "STUCK", "FAILED", "DONE"]


def test_one_memory_is_erased_and_the_rest_of_what_its_speaker_said_stays(cli, shop):
    memo = limit(cli, shop, "--as", "ops")
    assert cli("erase", "--record", memo["id"], "--json")["records"] == [memo["id"]]
    assert len(cli("erase", "ops", "--json")["records"]) == 1


@pytest.mark.slow
def test_a_request_is_approved_explained_revoked_and_erased(cli, shop):
    memo = limit(cli, shop, "--as", "ops")
    run = cli("run", shop, "--set", "cents=1", "--json", code=3)
    [request] = cli("pending", "--json")
    assert "a yes runs fast and skips slow" in cli("pending")
    assert "lacks the role" in cli("approve", request["id"], code=2)
    cli("approve", request["id"], "--role", "lead")
    assert "already approved" in cli("deny", request["id"], "--role", "lead", code=2)
    assert (
        cli("resume", shop, run["id"], "--json")["actions"]
        == cli("show", run["id"], "--json")["actions"]
        == ["fast"]
    )
    assert "ops (OWNER)" in cli("why", run["id"]) and cli("why", run["id"], "--json")["steps"][0]["grants"]
    assert "stroke-width" in cli("graph", shop, "--run", run["id"])
    assert (
        cli("cancel", cli("run", shop, "--set", "cents=1", "--json", code=3)["id"], "--json")["status"]
        == "STOPPED"
    )
    head = cli("audit", "verify", "--json")["head"]
    assert cli("revoke", memo["id"], "--dry-run", "--json") == cli("revoke", memo["id"], "--json")
    assert len(cli("erase", "ops", "--json")["records"]) == 2
    assert "intact" in cli("audit", "verify", "--head", head) and "small is fine" not in cli(
        "audit", "export"
    )
    assert "Pruned 2" in cli("prune", "--older-than", "0s") and "intact" in cli("copy", "other.db")


def test_an_unknown_outcome_is_resolved_and_a_value_is_sent(cli, shop):
    run = cli("run", teller := f"{shop}:teller", "--set", "cents=1", "--json", code=3)
    cli("resolve", run["pending"][0]["id"], "--happened", "--result", '{"how": "card"}', "--agent", teller)
    assert "Anything else?" in cli("resume", teller, run["id"], code=3)
    cli("send", run["id"], "{}", "--agent", teller)
    assert cli("resume", teller, run["id"], "--json")["actions"] == ["pay", "ask"]


def test_plans_are_shown_and_questioned(cli, shop):
    given = ("plan", shop, "--set", "cents=1")
    assert cli(*given, "--json") == {"plan": ["allow", "fast"], "cost": 1, "without_approval": ["slow"]}
    assert cli(*given, "--assume", "Fast", "--json")["skips"] == ["slow"]
    for name, verdict in (
        ("slow", "is dearer"),
        ("idle", "is irrelevant"),
        ("never", "lacks an input"),
        ("fast", "is in the plan"),
    ):
        assert verdict in cli(*given, "--why-not", name)
    assert cli("check", shop, "--json")["approvals"][0]["unlocks"] == ["fast"]
    assert "shape=hexagon" in cli("graph", shop, "--format", "dot")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "nowhere.py"], "There is no agent at"),
        (["run", "broken.py"], "broken.py:1"),
        (["run", "SHOP:absent"], "agent, teller"),
        (["run", "SHOP", "--set", "cents=many"], "cents: Input should be a valid integer"),
        (["run", "SHOP", "--set", "cnets=1"], "Order(cents, note)"),
        (["run", "SHOP", "--input", '{"Order": {"cents": 1, "notes": ""}}'], "Did you mean 'note'?"),
        (["run", "SHOP", "--set", "cents"], "key=value"),
        (["run", "SHOP", "--input", "{"], "not JSON"),
        (["run", "SHOP", "--model", "gpt"], "is not a model"),
        (["pending"], "no database"),
        (["memory", "add", "x", "--type", "Nothing"], "--agent"),
        (["pending", "--config", "broken.py"], "not valid TOML"),
    ],
)
def test_a_users_mistake_gets_a_message_and_no_traceback(cli, shop, arguments, said):
    Path("broken.py").write_text("1 / 0")
    assert said in cli(*(argument.replace("SHOP", shop) for argument in arguments), code=2)


def test_stored_text_cannot_drive_the_terminal(cli):
    cli("memory", "add", "\x1b[2J[bold]x[/nope]")
    assert "\\x1b[2J[bold]x[/nope]" in cli("memory", "list")


def test_the_config_says_who_holds_what_where(cli, shop):
    Path("blackboard.toml").write_text(
        f'agents = ["{shop}"]\n[principals.ops.scopes]\nacme = {{authority = "member", roles = ["lead"]}}'
    )
    assert limit(cli, shop, "--as", "ops", "--scope", "acme")["authority"] == "MEMBER"
    assert "no standing" in cli("memory", "add", "x", "--as", "ops", "--scope", "acme-corp", code=2)
    assert "do not apply" in cli("memory", "add", "x", "--authority", "owner", code=2)
    run = cli("run", shop, "--set", "cents=1", "--scope", "acme/eu", "--as", "ops", "--json", code=3)
    cli("approve", run["pending"][0]["id"], "--as", "ops")
    assert cli("resume", run["id"], "--json")["actions"] == ["fast"]


def test_memory_commands_and_the_inventory(cli, shop):
    memo = limit(cli, shop, "--key", "k", "--authority", "agent")
    assert cli("memory", "confirm", memo["id"], "--json")[0]["authority"] == "OWNER"
    assert cli("memory", "get", "default/CliLimit/k", "--json")["value"]["cents"] == 5
    assert memo["id"] in cli("memory", "search", "small", "--type", "CliLimit") and memo["id"] in cli(
        "memory", "grep", "is fi"
    )
    cli("memory", "add", "tabs", "--type", "Preference", "--set", "value=tabs", "--key", "indent")
    cli("memory", "say", "t", "hello")
    assert "indent" in cli("memory", "profile") and "hello" in cli("memory", "thread", "t")
    receipt = cli("memory", "fork", "default", "--to", "heir", "--json")
    assert "rescinded" in cli("memory", "rescind", receipt["traits"][0]["id"], "--reason", "outgrown")
    assert cli("memory", "receipt", receipt["id"], "--json") == receipt
    cli("memory", "export", "out.jsonl", "--scope", "default")
    assert "CliLimit" in cli("memory", "import", "out.jsonl", "--scope", "copy")
    assert cli("memory", "forget", "--json") == []
    rows = cli("inventory", shop, "--json")
    assert [(row["force"], bool(row["flag"])) for row in rows] == [
        ("enforcement", False),
        ("learning input", True),
    ]


@pytest.mark.slow
def test_on_a_terminal_a_request_is_decided_on_the_spot(cli, shop):
    limit(cli, shop)
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")
    command = [sys.executable, "-m", "blackboard", "run", shop, "--set", "cents=1"]
    done = subprocess.run(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, text=True)
    os.close(ours), os.close(theirs)
    assert (done.returncode, '"how": "fast"' in done.stdout) == (0, True)


def test_a_failed_run_is_shown_rerun_replayed_and_exported(cli, shop):
    id = cli("run", shop, "--set", "cents=0", "--json", code=1)["id"]
    assert "1 // order.cents" in cli("show", id, "--step", "slow")
    assert cli("show", id, "--step", "slow", "--json")[0]["inputs"] == {"Order": {"cents": 0, "note": ""}}
    assert "Its steps were: allow, slow" in cli("show", id, "--step", "fast", code=2)
    assert cli("rerun", shop, id, "--json", code=1)["id"] != id
    assert "is the same" in cli("replay", shop, id)
    assert "holds the run's content" in cli("export", id, "run.json")


def test_resume_takes_a_larger_budget(cli, shop):
    id = cli("run", shop, "--set", "cents=1", "--max-steps", "1", "--json", code=5)["id"]
    assert cli("resume", shop, id, "--max-steps", "5", "--json")["status"] == "DONE"


@pytest.mark.slow
def test_backtest_prints_what_would_change_and_can_fail_a_job(cli, shop, tmp_path):
    limit(cli, shop)
    cli("run", shop, "--set", "cents=1", code=3)
    assert "No verdict would change" in cli("backtest", shop, "--fail-on-change", "--since", "1d")
    (changed := tmp_path / "cli_changed_shop.py").write_text(
        AGENT.replace('Escalate(Fast(), to="lead")', 'Reject("never")')
    )
    command = [sys.executable, "-m", "blackboard", "backtest", changed, "--fail-on-change"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and all(
        word in done.stdout for word in ("escalated", "rejected", "never", "1 changed")
    )
    assert "no date or age" in cli("backtest", shop, "--since", "2030-13-01", code=2)


def test_a_key_makes_a_repeated_command_one_run_and_at_makes_it_start_later(cli, shop):
    command = ["run", f"{shop}:agent", "--set", "cents=1", "--json"]
    first, again = (cli(*command, "--idempotency-key", "monday") for _ in range(2))
    assert (again["id"], again["status"]) == (first["id"], "DONE")
    later = cli(*command, "--at", "2999-05-01T09:00+02:00", code=3)
    assert (later["wakes_at"], later["actions"]) == ("2999-05-01T07:00:00+00:00", [])
    assert "blackboard worker" in cli("resume", f"{shop}:agent", later["id"], code=3)
    assert "is not a time" in cli(*command[:-1], "--at", "soon", code=2)
