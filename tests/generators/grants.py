"""Binding and Consent: at the moment of each payment, ask a small independent model whether it is allowed.

The model knows which claims are in force, which code is running, and what each person was shown when they answered.
It never reads the store's grants.
"""

import itertools
import json
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from pydantic import BaseModel, create_model

from blackboard import (
    Agent,
    AlreadyDecided,
    Approved,
    Authority,
    AuthorityError,
    Context,
    Escalate,
    Injected,
    InputError,
    Principal,
    Promote,
    Reject,
    Remembered,
    Status,
    Verdict,
    Wait,
)
from tests.generators.world import empty_runtime, reached, require

DAY = timedelta(days=1)
ROOT = Principal("root", Authority.OWNER)
SAYS = {level: Principal(f"speaker{level.value}", level) for level in Authority}
PEOPLE = [Principal(f"{role}{n}", Authority.OWNER, {role}) for role in ("clerk", "cfo") for n in range(2)]
PICK = st.integers(0, 3)
SCOPES = st.sampled_from(["a", "a/b"])


class Supplier(Remembered):
    claim: int


class Payment(Approved):
    claim: int
    cents: int


class Signal(BaseModel):
    request: str


class Paid(BaseModel): ...


INVOICES = [create_model("Invoice", **fields) for fields in ({}, {"fee": (int, 5)})]


@dataclass(frozen=True)
class Code:
    verdict: str = "ask"
    role: str = "clerk"
    quorum: int = 1
    ttl: timedelta | None = None
    cents: int = 100
    floor: Authority = Authority.MEMBER
    confirm: str = "clerk"
    invoice: int = 0


CHANGES = st.sampled_from(
    [
        *({"verdict": verdict} for verdict in ("ask", "promote", "reject")),
        *({name: role} for name in ("role", "confirm") for role in ("clerk", "cfo")),
        *({"quorum": n} for n in (1, 2)),
        *({"ttl": ttl} for ttl in (None, DAY, 3 * DAY)),
        {"cents": 200},
        {"floor": Authority.OWNER},
        {"invoice": 1},
    ]
)


class Bank:
    """Tells the history in hand of each payment."""

    machine = None


BANK = Bank()


@cache
def agent_for(code):
    agent, invoice_class = Agent("payer", strict=True), INVOICES[code.invoice]

    @agent.promotion(min_authority=code.floor)
    def trust(supplier: Supplier) -> Verdict[Payment]:
        payment = Payment(claim=supplier.claim, cents=code.cents)
        if code.verdict == "ask":
            return Escalate(payment, to=code.role, quorum=code.quorum, ttl=code.ttl)
        return Promote(payment) if code.verdict == "promote" else Reject()

    @agent.action(after=trust)
    def pause() -> Wait[Signal]:
        return Wait("Ready?")

    @agent.goal(effect=True, confirm=code.confirm)
    def pay(
        payment: Payment, invoice: invoice_class, signal: Signal, bank: Injected[Bank], ctx: Context
    ) -> Paid:
        arguments = {
            "payment": payment.model_dump(),
            "invoice": invoice.model_dump(),
            "signal": signal.model_dump(),
        }
        bank.machine.payments.append((ctx.run_id, arguments))
        return Paid()

    return agent


@dataclass
class Claim:
    id: str
    scope: str
    authority: Authority
    said: datetime
    ends: datetime | None
    speaker: str
    live: bool = True


@dataclass(frozen=True)
class Yes:
    by: Principal
    seen: object
    value: dict
    at: datetime
    for_one_run: bool


@dataclass
class Started:
    id: str
    scope: str
    void: set = field(default_factory=set)
    """The claims from which it holds a grant that has ended."""
    rerun: bool = False


def substance(request):
    return (
        request.question,
        request.value,
        request.shown,
        request.to,
        request.quorum,
        request.holds_in,
        request.holds_for,
    )


class Grants(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.rt, self.clock = empty_runtime("grants", services=(BANK,))
        BANK.machine, self.code = self, Code()
        self.origins = (f"old{n}" for n in itertools.count())
        self.claims, self.runs, self.seen, self.yeses, self.payments, self.paid = [], [], {}, [], [], False

    @initialize(changes=st.lists(CHANGES, max_size=2), moves=st.integers(0, 3))
    def begin(self, changes, moves):
        for change in changes:
            self.code = replace(self.code, **{k: v for k, v in change.items() if v != "reject"})
        self.remember(
            Authority.OWNER if self.code.floor is Authority.OWNER else Authority.MEMBER, "a", None, "observe"
        )
        self.start("a/b", moves)

    # The model of memory. Every claim has the same key.

    def alive(self, claim):
        return claim.live and (claim.ends is None or claim.ends > self.clock.now)

    def winner(self, scope):
        seen = [one for one in self.claims if self.alive(one) and f"{scope}/".startswith(f"{one.scope}/")]
        return max(reversed(seen), key=lambda one: (one.authority, len(one.scope)), default=None)

    def settle(self, new):
        for old in self.claims:
            if old is not new and old.scope == new.scope and old.authority <= new.authority:
                old.live = False

    @rule(
        level=st.sampled_from(list(Authority)),
        scope=SCOPES,
        ttl=st.sampled_from([None, None, DAY]),
        how=st.sampled_from(["observe", "import", "fork"]),
    )
    def remember(self, level, scope, ttl, how):
        n, memory, by = len(self.claims), self.rt.memory, SAYS[level]
        if how == "import":
            line = {
                "text": "x",
                "type": "Supplier",
                "fields": {"claim": n},
                "key": "k",
                "at": self.clock.now.isoformat(),
            }
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, f"{n}.jsonl")).write_text(json.dumps(line))
                [record], ttl = memory.load(path, by=by, scope=scope), None
        else:
            # A fork that inherits nothing leaves its claim behind, so each needs an origin of its own.
            said = memory.observe(
                "x", by=by, source="chat", scope=next(self.origins) if how == "fork" else scope
            )
            record = memory.remember(Supplier(statement="x", claim=n), evidence=[said], key="k", ttl=ttl)
        if how == "fork":
            if not (traits := memory.fork(record.scope, scope, by=ROOT).traits):
                return
            [record] = traits
        self.claims.append(
            Claim(record.id, scope, level, self.clock.now, ttl and self.clock.now + ttl, by.name)
        )
        self.settle(self.claims[-1])

    @rule(n=PICK, how=st.sampled_from(["revoke", "rescind", "confirm"]))
    def change_a_claim(self, n, how):
        claim = self.claims[-1 - n % len(self.claims)]
        with suppress(InputError):
            if how == "confirm":
                self.rt.memory.confirm(claim.id, by=ROOT)
                claim.authority = Authority.OWNER
                self.settle(claim)
                return
            self.rt.revoke(claim.id, by=ROOT) if how == "revoke" else self.rt.memory.rescind(
                claim.id, by=ROOT, reason="r"
            )
            claim.live = False

    @rule(forget=st.booleans())
    def a_day_passes(self, forget):
        self.clock.advance(DAY)
        if forget:
            self.rt.memory.forget(scope="a", by=ROOT, below=0.3)
            for claim in self.claims:
                claim.live = claim.live and self.clock.now - claim.said < 2 * DAY

    @rule(who=st.sampled_from([*PEOPLE, SAYS[Authority.MEMBER]]))
    def erase(self, who):
        self.rt.erase(who.name, by=ROOT)
        self.yeses = [yes for yes in self.yeses if yes.by != who]
        self.seen = {id: self.rt.request(id) for id in self.seen}
        for claim in self.claims:
            claim.live = claim.live and claim.speaker != who.name

    @rule(n=PICK)
    def revoke_a_grant(self, n):
        run = self.runs[n % len(self.runs)]
        for grant in self.rt.why(run.id).grants:
            if grant.rule == "trust" and grant.now == "live":
                self.rt.revoke(grant.id, by=ROOT)
                # Someone else's yes is a grant of its own, even if the run has not used it yet.
                run.void.add(grant.memories[0].id)
                self.yeses = [
                    yes
                    for yes in self.yeses
                    if not (
                        yes.seen.run_id == run.id
                        and yes.value == grant.value
                        and yes.by.name in grant.approvers
                    )
                ]

    # Runs and answers.

    @rule(change=CHANGES, resume=st.booleans())
    def change_the_code(self, change, resume):
        self.code = replace(self.code, **change)
        if resume:
            self.resume(0)

    @rule(scope=SCOPES, moves=st.integers(0, 3))
    def start(self, scope, moves):
        run = self.rt.run(agent_for(self.code), INVOICES[self.code.invoice](), scope=scope)
        self.runs.append(Started(run.id, scope))
        self.look()
        self.carry_on(0, moves)

    @rule(n=PICK, from_step=st.sampled_from([None, "trust", "pause", "pay"]), moves=st.integers(0, 4))
    def rerun(self, n, from_step, moves):
        """The new run must come by its own grants and confirmations. Only a person's value may be kept."""
        earlier = self.runs[-1 - n % len(self.runs)]
        self.rt.cancel(earlier.id)
        try:
            run = self.rt.rerun(agent_for(self.code), earlier.id, from_step=from_step, repeat_effects=True)
        except InputError:
            return
        self.runs.append(Started(run.id, earlier.scope, rerun=True))
        reached["reruns under Binding and Consent"] += 1
        self.resumed(self.runs[-1])
        self.carry_on(0, moves)

    @rule(n=PICK)
    def resume(self, n):
        run = self.runs[-1 - n % len(self.runs)]
        self.resumed(run)
        asked = self.look()
        self.resumed(run)
        require(self.look() == asked, "an unchanged program asked again")

    def resumed(self, run):
        status = self.rt.resume(agent_for(self.code), run.id).status
        while self.payments:
            self.judge(run, self.payments.pop()[1])
        return status

    def look(self):
        """People read what is pending, and may answer it much later."""
        pending = self.rt.pending()
        for request in pending:
            first = self.seen.setdefault(request.id, request)
            require(substance(first) == substance(request), "a request changed")
        return pending

    @rule(n=PICK, moves=st.integers(1, 5))
    def carry_on(self, n, moves):
        """The right people say yes to whatever the run asks."""
        run = self.runs[-1 - n % len(self.runs)]
        for _ in range(moves):
            for request in (one for one in self.look() if one.run_id == run.id):
                for by in [one for one in PEOPLE if request.to in one.roles][: request.quorum] or [ROOT]:
                    self.reply(request, by, True, None, False)
            if self.resumed(run) is not Status.WAITING:
                break

    @rule(
        n=PICK,
        by=st.sampled_from(PEOPLE),
        approve=st.sampled_from([True, True, True, False]),
        once=st.booleans(),
    )
    def answer(self, n, by, approve, once):
        if self.seen:
            self.reply([*self.seen.values()][-1 - n % len(self.seen)], by, approve, None, once)

    @rule(n=PICK, who=st.integers(0, 1), cents=st.sampled_from([100, 100_000]), then_the_other=st.booleans())
    def correct(self, n, who, cents, then_the_other):
        if asked := [one for one in self.seen.values() if one.kind == "promotion" and one.value and one.to]:
            request = asked[-1 - n % len(asked)]
            people = [one for one in PEOPLE if request.to in one.roles]
            self.reply(request, people[who], True, request.value | {"cents": cents}, False)
            if then_the_other:
                self.reply(request, people[1 - who], True, None, False)

    def reply(self, request, by, approve, correction, once):
        with suppress(AlreadyDecided, AuthorityError):
            if request.kind == "value":
                self.rt.send(request.run_id, {"request": request.id}, by=by, request=request.id)
                return
            self.rt.decide(request.id, by=by, approve=approve, value=correction, once=once)
            if approve:
                self.yeses.append(
                    Yes(by, request, correction or request.value, self.clock.now, once or bool(correction))
                )

    def judge(self, run, arguments):
        code, payment, winner = self.code, arguments["payment"], self.winner(run.scope)
        self.paid = True
        require(winner and self.claims[payment["claim"]] is winner, "its memory is no candidate for this run")
        require(
            winner.authority >= code.floor and code.verdict != "reject",
            "the running code would grant nothing",
        )
        given = [yes for yes in self.yeses if yes.value == payment and self.covers(yes, run)]
        corrected = any(yes.for_one_run and yes.seen.run_id == run.id for yes in given)
        require(
            payment["cents"] == code.cents or corrected,
            "neither the running code nor a person gave this value",
        )
        if code.verdict == "ask":
            agreed = {yes.by for yes in given if code.role in yes.by.roles}
            require(len(agreed) >= code.quorum, f"{len(agreed)} of {code.quorum} people agreed to {payment}")
        require(given or winner.id not in run.void, "its grant was revoked")
        confirmed = [yes for yes in self.yeses if yes.seen.run_id == run.id and yes.value == arguments]
        require(any(code.confirm in yes.by.roles for yes in confirmed), f"nobody confirmed {arguments}")
        signalled = self.seen[arguments["signal"]["request"]]
        last = [one for one in self.seen.values() if (one.run_id, one.kind) == (run.id, "value")][-1:]
        require(
            [signalled.id] == [one.id for one in last] or (run.rerun and not last),
            "a value answered another question",
        )

    def covers(self, yes, run):
        if yes.seen.run_id == run.id:
            return True
        if (
            yes.for_one_run
            or not yes.seen.holds_for
            or not f"{run.scope}/".startswith(f"{yes.seen.holds_in}/")
        ):
            return False
        # It stands from the last of the approvals that it took.
        granted = max(one.at for one in self.yeses if one.seen.id == yes.seen.id)
        return self.clock.now < granted + timedelta(seconds=yes.seen.holds_for)

    @invariant()
    def no_payment_went_unjudged(self):
        require(not self.payments, "a payment was made outside a resumption")

    def teardown(self):
        if self.runs:
            self.carry_on(0, 4)
        for id, first in self.seen.items():
            require(substance(first) == substance(self.rt.request(id)), "a request changed")
        reached["histories for Binding and Consent"] += 1
        reached["histories with a payment"] += self.paid
