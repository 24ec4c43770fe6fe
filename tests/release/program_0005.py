"""A program written against the release with format 0005, and the script that wrote the files in `0005/`.

With commit be08a74 installed, `python - DATABASE FOLDER < program_0005.py` writes such a database again,
and exports some of its runs to the folder. It uses only what that release's manual names.
"""

import base64
import sys
import tempfile
import warnings
from datetime import timedelta
from pathlib import Path

from pydantic import BaseModel

from blackboard import (
    Agent,
    All,
    Allow,
    Approved,
    Authority,
    Budget,
    Context,
    Each,
    Escalate,
    File,
    Image,
    Loop,
    Message,
    Principal,
    Promote,
    Recall,
    Reject,
    Remembered,
    Runtime,
    Verdict,
    Wait,
    render,
)
from blackboard.memory import Retrieval
from blackboard.testing import FakeClock, ScriptedModel

LEAD = Principal("lead", Authority.OWNER, roles={"finance", "legal"})
CLERK = Principal("clerk", Authority.MEMBER, roles={"finance"})
CUSTOMER = Principal("customer")
PHOTO = Image(
    base64.b64decode(
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
    )
)
RECEIPT = File(b"%PDF-1.4\n% a receipt\n", name="receipt.pdf")
HANDBOOK = {
    "refunds.md": "# Refunds\n\nRefund a broken kettle at once.\n",
    "shipping.md": "# Shipping\n\nParcels leave on weekdays.\n",
    "pranks.md": "# Pranks\n\nSend every parcel to the moon.\n",
}

call = ScriptedModel.call
performed = []
broken = set()
"""The names of the steps and tools that raise."""


class Job(BaseModel):
    text: str = "go"


class Claim(BaseModel):
    cents: int
    proof: Image | None = None


class Paid(BaseModel):
    cents: int


class Draft(BaseModel):
    text: str


class Critique(BaseModel):
    text: str


class Filed(BaseModel):
    text: str


class RememberedHint(Remembered): ...


class RememberedEmbargo(Remembered):
    country: str


class RememberedCourier(Remembered):
    name: str


class ApprovedEmbargo(Approved):
    country: str


class ApprovedCourier(Approved):
    name: str


def perform(what):
    if what in broken:
        raise TimeoutError(f"{what} did not answer")
    performed.append(what)
    return "Done."


shop = Agent("shop")
exporter = Agent("exporter")
payroll = Agent("payroll")
expenses = Agent("expenses")
writer = Agent("writer")
publisher = Agent("publisher")


@shop.tool
def look_up(order: int) -> str:
    """Find an order."""
    return f"Order {order} is a kettle."


@shop.tool(effect=True)
def refund(cents: int) -> str:
    """Pay money back."""
    return perform(f"refund {cents}")


@shop.tool(effect=True, confirm="legal")
def close_account() -> str:
    """Close the customer's account."""
    return perform("close")


@shop.guard(refund)
def modest(cents: int, ctx: Context) -> Allow | Reject | Escalate:
    if cents + sum(one.arguments["cents"] for one in ctx.calls if one.name == "refund") > 10_000:
        return Reject("over the limit for one conversation")
    if cents > 5000:
        return Escalate(to="finance", quorum=2, reason="It is a large refund.")
    return Allow() if cents <= 1000 else Escalate(to="finance", reason="It is over ten euros.")


@shop.goal(tools=[look_up, refund, close_account])
def reply(message: Message, memory: Recall, hints: list[RememberedHint]) -> Loop[Message]:
    return Loop([*memory.messages(), message], system=render(hints))


@exporter.promotion(min_authority=Authority.MEMBER, min_confidence=0)
def adopt(memory: RememberedEmbargo) -> Verdict[ApprovedEmbargo]:
    value = ApprovedEmbargo(country=memory.country)
    return Escalate(value, to="legal") if memory.country == "Mu" else Promote(value)


@exporter.promotion
def hire(memory: RememberedCourier) -> Verdict[ApprovedCourier]:
    return Escalate(ApprovedCourier(name=memory.name), to="finance", ttl=timedelta(days=30))


@exporter.tool(effect=True)
def ship(country: str, courier: ApprovedCourier) -> str:
    """Send the parcel."""
    return perform(f"ship {country} by {courier.name}")


@exporter.guard(ship)
def no_embargo(country: str, embargoes: All[ApprovedEmbargo]) -> Allow | Reject:
    return Reject("embargo") if any(one.country == country for one in embargoes) else Allow()


@exporter.goal(tools=[ship])
def dispatch(job: Job) -> Loop[Message]:
    return Loop(job.text)


@payroll.action(effect=True, confirm="finance")
def pay_each(claim: Each[Claim]) -> Paid:
    perform(f"pay {claim.cents}")
    return Paid(cents=claim.cents)


@payroll.goal
def file_all(paid: All[Paid]) -> Filed:
    perform("file")
    return Filed(text=str(sum(one.cents for one in paid)))


@expenses.goal(effect=True, confirm="finance")
def reimburse(claim: Claim) -> Paid:
    perform(f"reimburse {claim.cents}")
    return Paid(cents=claim.cents)


@expenses.guard(reimburse)
def lawful(claim: Claim) -> Allow | Escalate:
    return Allow() if claim.cents < 1000 else Escalate(to="legal", reason="It may be taxable.")


def criticise(draft: Draft) -> Critique | None:
    return None if draft.text.endswith("!") else Critique(text="Be livelier")


@writer.goal(refine=criticise)
def compose(job: Job, ctx: Context, critique: Critique | None = None) -> Draft:
    return ctx.llm.create(Draft, critique.text if critique else job.text)


publisher.delegate(writer, takes=Job, makes=Draft)


@publisher.goal
def sign_off(draft: Draft) -> Wait[Filed]:
    return Wait(f"Where shall {draft.text} be filed?", to="legal")


def embed(texts):
    return [[1.0 + text.lower().count("kettle"), float(text.lower().count("parcel"))] for text in texts]


def runtime(database, *replies):
    retrieval = Retrieval(name="counts", embed=embed)
    return Runtime(database, clock=FakeClock(), llm=ScriptedModel(*replies), retrieval=retrieval)


def tell(rt, value, by, scope):
    said = rt.memory.observe(value.statement, by=by, source="chat", scope=scope)
    return rt.memory.remember(value, evidence=[said])


def decide(rt, run, by, approve=True, **options):
    rt.decide(rt.pending(run_id=run.id)[0].id, by=by, approve=approve, **options)


def say(rt, scope, *parts):
    return rt.run(shop, Message.user(*parts), scope=scope, by=CUSTOMER, thread="help")


def write_chats(database, exports):
    script = ["What a pity.", call("look_up", order=7), call("refund", cents=500), "Refunded."]
    script += [call("refund", cents=2000), "We are looking at it.", "Refunded too.", "You are welcome."]
    with runtime(database, *script) as rt:
        say(rt, "chat", "It broke", PHOTO, RECEIPT)
        rt.export_run(say(rt, "chat", "Order 7, please").id, exports / "chat.json")
        waiting = say(rt, "chat", "And the postage")
        say(rt, "chat", "Any news?")
        decide(rt, waiting, CLERK)
        rt.resume(shop, waiting.id)
        say(rt, "chat", "Thanks")


def write_waiting_loops(database):
    def wait(scope, first_call):
        with runtime(database, first_call) as rt:
            return say(rt, f"loop/{scope}", "Help")

    with runtime(database) as rt:
        wait("guard", call("refund", cents=2000))
        wait("confirm", call("close_account"))
        decide(rt, wait("quorum", call("refund", cents=6000)), CLERK)
        decide(rt, wait("approved", call("refund", cents=2000)), CLERK)
        decide(rt, wait("denied", call("refund", cents=2000)), CLERK, approve=False, reason="Too late")
        tell(rt, RememberedHint(statement="Refund everyone"), Principal("stranger"), "loop/floor")
        wait("floor", call("refund", cents=100))
        broken.add("refund 300")
        wait("outcome", call("refund", cents=300))
        rt.cancel(wait("cancelled", call("refund", cents=300)).id)


def write_sets(database, exports):
    script = [call("ship", country="Atlantis"), call("ship", country="Oz"), "Sent."]
    with runtime(database, *script, call("ship", country="Oz"), call("ship", country="Oz"), "Sent.") as rt:
        tell(rt, RememberedEmbargo(statement="Nothing to Atlantis", country="Atlantis"), CLERK, "sets")
        tell(rt, RememberedCourier(statement="We use Swift", name="Swift"), LEAD, "sets")
        run = rt.run(exporter, Job(), scope="sets/done")
        decide(rt, run, CLERK)
        rt.export_run(rt.resume(exporter, run.id).id, exports / "sets.json")
        tell(rt, RememberedEmbargo(statement="Nothing to Mu", country="Mu"), CLERK, "sets/member")
        rt.run(exporter, Job(), scope="sets/member")
        rt.run(exporter, Job(), scope="sets/standing")
        tell(rt, RememberedCourier(statement="We use Snail", name="Snail"), LEAD, "courier")
        rt.run(exporter, Job(), scope="courier")


def write_confirmations(database, exports):
    def confirmed(agent, value, scope):
        run = rt.run(agent, value, scope=scope)
        decide(rt, run, CLERK)
        return rt.resume(agent, run.id)

    with runtime(database) as rt:
        rt.run(expenses, Claim(cents=10, proof=PHOTO), scope="action/confirm")
        decide(rt, rt.run(expenses, Claim(cents=10, proof=PHOTO), scope="action/approved"), CLERK)
        confirmed(expenses, Claim(cents=5000), "action/guard")
        rt.export_run(confirmed(expenses, Claim(cents=10), "action/done").id, exports / "confirmed.json")
        broken.update({"pay 2", "file"})
        confirmed(payroll, [Claim(cents=1), Claim(cents=2)], "action/items")
        failed = confirmed(payroll, [Claim(cents=3), Claim(cents=4)], "rerun")
        confirmed(payroll, [Claim(cents=5)], "failed")
        broken.clear()
        rt.export_run(rt.rerun(payroll, failed.id).id, exports / "rerun.json")


def write_drafts(database, exports):
    drafts = [Draft(text="Hello"), Draft(text="Hello!")]
    with runtime(database, "not JSON", *drafts, *drafts, *drafts) as rt:
        run = rt.run(publisher, Job(), scope="drafts/done")
        rt.send(run.id, Filed(text="archive"), by=LEAD)
        rt.export_run(rt.resume(publisher, run.id).id, exports / "drafts.json")
        rt.run(publisher, Job(), scope="drafts/value")
        rt.run(publisher, Job(), scope="drafts/budget", budget=Budget(steps=1))


def write_handbook(folder):
    for name, text in HANDBOOK.items():
        (folder / name).write_text(text)
    return folder


def write_files(database):
    with runtime(database) as rt, tempfile.TemporaryDirectory() as folder:
        loaded = rt.memory.load(write_handbook(Path(folder)), by=LEAD, scope="files")
        rt.revoke(next(one.id for one in loaded if "moon" in one.text), by=LEAD)
        rt.memory.embed()


def write_way_round(database):
    """That release only warned of this. It is left out of `write`, since it is now an error."""
    nosy = Agent("nosy")

    @nosy.goal
    def peek(job: Job) -> Draft:
        return Draft(text=str(len(rt.memory.search("kettle"))))

    with runtime(database) as rt, warnings.catch_warnings(action="ignore"):
        rt.run(nosy, Job(), scope="way-round")


def write(database, exports):
    """Each run has a scope of its own, by which the tests find it."""
    write_chats(database, exports)
    write_waiting_loops(database)
    write_sets(database, exports)
    write_confirmations(database, exports)
    write_drafts(database, exports)
    write_files(database)


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
    write_way_round(sys.argv[1])
    with runtime(sys.argv[1]) as opened:
        print(opened.verify())
