"""A program written against the first release, and the script that wrote the databases in `0001/`.

With commit 9e53125 installed, `python program_0001.py DATABASE` writes such a database again. It uses
only what that release's manual names, so it also shows that such a program keeps working.
"""

import sys
from datetime import timedelta

from pydantic import BaseModel

from blackboard import (
    Agent,
    Approved,
    Authority,
    Context,
    Escalate,
    Principal,
    Promote,
    Remembered,
    Runtime,
    Verdict,
    Wait,
)
from blackboard.memory import Conversation
from blackboard.testing import FakeClock

LEAD = Principal("lead", Authority.OWNER, roles={"finance"})
CLERK = Principal("clerk", Authority.MEMBER, roles={"finance"})
LEAVER = Principal("leaver", Authority.OWNER, roles={"finance"})
VISITOR = Principal("visitor")


class Bill(BaseModel):
    cents: int


class Checked(BaseModel):
    cents: int


class Settled(BaseModel):
    text: str


class RememberedIban(Remembered):
    iban: str


class RememberedLesson(Remembered): ...


class ApprovedIban(Approved):
    iban: str


class ApprovedSum(Approved):
    cents: int


standing = Agent("standing")
by_rule = Agent("by-rule")
two_people = Agent("two-people")
asking = Agent("asking")
flaky = Agent("flaky")
outer = Agent("outer")
learning = Agent("learning")


@standing.promotion
def ask_finance(memory: RememberedIban) -> Verdict[ApprovedIban]:
    return Escalate(ApprovedIban(iban=memory.iban), to="finance", ttl=timedelta(days=90))


@standing.goal(effect=True)
def pay(bill: Bill, to: ApprovedIban) -> Settled:
    return Settled(text=f"{bill.cents} to {to.iban}")


@by_rule.promotion
def trust(memory: RememberedIban) -> Verdict[ApprovedIban]:
    return Promote(ApprovedIban(iban=memory.iban))


by_rule.goal(pay, effect=True, confirm="finance")
outer.delegate(by_rule, takes=Bill, makes=Settled)


@two_people.promotion
def ask_two(bill: Bill) -> Verdict[ApprovedSum]:
    return Escalate(ApprovedSum(cents=bill.cents), to="finance", quorum=2)


@two_people.goal(effect=True)
def pay_sum(approved: ApprovedSum) -> Settled:
    return Settled(text=str(approved.cents))


@asking.action
def ask_amount(conversation: Conversation) -> Wait[Checked]:
    return Wait("How much?")


@asking.goal
def note_amount(checked: Checked, ctx: Context) -> Settled:
    ctx.remember(RememberedLesson(statement=f"they owe {checked.cents}"))
    return Settled(text=str(checked.cents))


@flaky.goal(effect=True)
def wire(bill: Bill) -> Settled:
    raise TimeoutError("the bank did not answer")


@learning.goal
def learn(lessons: list[RememberedLesson], ctx: Context) -> Settled:
    ctx.remember(RememberedLesson(statement="check every invoice"), key="rule")
    return Settled(text="learnt")


def tell(rt, value, by, scope, **options):
    said = rt.memory.observe(value.statement, by=by, source="chat", scope=scope)
    return rt.memory.remember(value, evidence=[said], **options)


def approve(rt, run, by, **options):
    rt.decide(rt.pending(run_id=run.id)[0].id, by=by, approve=True, **options)


def write(rt):
    """Each run has a scope of its own, by which the tests find it."""
    bill = Bill(cents=100)
    for scope in ("shop", "blog"):
        tell(rt, RememberedIban(statement="Acme banks at DE01", iban="DE01"), LEAD, scope, key="acme")
    rt.memory.fork("shop", "heir", by=LEAD)

    run = rt.run(standing, bill, scope="shop/done", episode=True)
    approve(rt, run, LEAD)
    rt.resume(standing, run.id)

    rt.run(standing, bill, scope="blog/promotion")
    rt.run(by_rule, bill, scope="shop/confirm")
    approve(rt, rt.run(by_rule, bill, scope="shop/confirmed"), CLERK)
    rt.run(outer, bill, scope="shop/child", goal=Settled)
    approve(rt, rt.run(two_people, bill, scope="shop/quorum"), CLERK)
    approve(rt, rt.run(two_people, bill, scope="shop/corrected"), CLERK, value={"cents": 100_000})
    rt.run(flaky, bill, scope="shop/outcome")
    rt.memory.say("help", "I owe you something", by=VISITOR, scope="shop/value")
    rt.run(asking, scope="shop/value", by=VISITOR, thread="help")

    tell(rt, RememberedLesson(statement="invoices lie"), VISITOR, "school", key="tip")
    rt.run(learning, scope="school")
    rt.memory.confirm(rt.memory.get("school/RememberedLesson/rule", scope="school").id, by=LEAD)

    tell(rt, RememberedIban(statement="Globex banks at DE02", iban="DE02"), LEAD, "gone")
    tell(rt, RememberedLesson(statement="a private remark"), LEAVER, "gone")
    run = rt.run(standing, bill, scope="gone")
    approve(rt, run, LEAVER)
    rt.resume(standing, run.id)
    rt.revoke(rt.why(run.id).grants[0].id, by=LEAD)
    rt.erase(LEAVER.name, by=LEAD)
    return rt.verify()


if __name__ == "__main__":
    with Runtime(sys.argv[1], clock=FakeClock()) as runtime:
        print(write(runtime))
