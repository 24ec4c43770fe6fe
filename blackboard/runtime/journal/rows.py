"""The kinds of row in a run's journal.

A row's `content` holds values and words, and is None once erased or purged. Its other fields are its facts: names,
ids and numbers. A fact that has its default is not stored.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias, dataclass_transform

from ...board import to_json
from ...store.journal import StoredRow
from ...store.requests import RequestKind

Read: TypeAlias = Mapping[str, Sequence[float]]
"""By record, its authority and confidence when a step read it."""
Sources: TypeAlias = Sequence[Sequence[Any]]
"""The results, attachments and answers that a step took in, each as an `Origin`."""
Verdict: TypeAlias = Literal["granted", "rejected", "escalated", "denied"]

WHOLE_LIST = -1
"""In place of an item's number, for the confirmation of a fan-out's whole list."""

_CLASSES: dict[str, Any] = {}
_KINDS: dict[type, str] = {}
_DEFAULTS: dict[type, dict[str, Any]] = {}


class _Empty(dict[str, Any]):
    """A default for a mapping, which no row ever changes."""

    def __hash__(self) -> int:  # type: ignore[override]
        return 0


_NONE = _Empty()


@dataclass_transform(frozen_default=True, kw_only_default=True)
class _Row:
    def __init_subclass__(cls, stored_as: str = "") -> None:
        dataclass(frozen=True, kw_only=True, eq=False)(cls)
        if stored_as:
            _CLASSES[stored_as] = cls
            _KINDS[cls] = stored_as
            facts = (one for one in fields(cls) if one.name not in ("node", "content"))  # type: ignore[arg-type]
            _DEFAULTS[cls] = {one.name: one.default for one in facts}


class _Base(_Row):
    node: str = ""
    """The step, on its entries, that the row is about. Erasure blanks a journal by node."""
    content: Any = None


class Started(_Base, stored_as="start"):
    """Its content says who asked, and in which thread."""

    goal: Sequence[str | None]
    budget: Mapping[str, float | None]
    episode: bool
    grants: Sequence[str] = ()
    """For a delegate's run, those behind the step that started it."""
    turn: str | None = None
    """The record of the message that it was started with, in its thread."""
    keeps: Mapping[str, Any] | None = None
    """For a rerun, a `Keeping` as JSON."""
    has_model: bool = False
    """What `ctx.llm.available` gave."""
    objections: Mapping[str, Sequence[Any] | None] = _NONE
    """For a rerun: the kept effects that today's gate would not let through, each with the `Who` that it would ask."""
    under_objection: bool = False
    """For a delegate's run: all of it rests on those."""
    brief: Mapping[str, Any] | None = None
    """If a model called this run, or one that it is a step of: the records that it had `read`, and its `sources`."""
    own_thread: str | None = None
    """For such a run that was not handed the conversation: the name of an empty one, which it reads instead."""
    hosted: bool = False
    """Another framework calls its model and runs its tools."""
    enforced: bool = True
    """If not, the gate only records what it would have ruled."""
    handed_over: bool = False
    """Its reply is its caller's."""
    wakes_at: float | None = None
    """The run takes no step before this time."""
    only_memory_counted: bool = False
    """It ended under a release whose floors counted no other source."""


class OutOfBudget(_Base, stored_as="out_of_budget"):
    """Its budget stopped the run, so a new one lets it go on."""


class Woke(_Base, stored_as="woke"):
    """The time for which the run was sleeping has come."""


class Rebudgeted(_Base, stored_as="budget"):
    budget: Mapping[str, float | None]


class Input(_Base, stored_as="input"):
    slot: str
    facts: Sequence[str]
    used: bool = False
    final: bool = False
    """It is the value that the run was asked for."""
    advised: bool = False
    memories: Sequence[str] = ()
    authorities: Mapping[str, int] = _NONE
    grants: Sequence[str] = ()
    granted: bool = False
    from_thread: bool = False
    sources: Sources = ()
    by_model: bool = False
    made: bool = False
    """For a delegate's run: a step made it, and not a person or the gate."""


class Planned(_Base, stored_as="plan"):
    steps: Sequence[Sequence[Any]]
    cost: float
    optimal: bool
    shape: str


class _OnEntries(_Base):
    step: str
    inputs: Mapping[str, int]
    watched: Sequence[int] = ()
    """The entries with a grant behind them that its conditions or its cost looked at."""
    grants: Sequence[str] = ()
    """The nearest grants behind it. The others are behind its inputs and its watched entries."""


class Opened(_OnEntries, stored_as="open"):
    """Pins a step to its entries and advice, so that any process takes it up as it was."""

    advice: Mapping[str, Sequence[str]]
    read: Read
    signature: str
    child: str | None = None
    acted: Sequence[str] = ()
    role: str | None = None
    expects: Sequence[Sequence[str]] = ()
    """With `role`, what it takes to ask about an effect's outcome where the agent is not loaded."""
    newest_record: int | None = None
    """For a promotion, the number of the newest record. It tells what was written before, where clocks cannot."""


class Dropped(_Base, stored_as="dropped"):
    """The open step did not start after all."""


class Asked(_Base, stored_as="asked"):
    """The open step waits for a promotion's decision, a value, or word of an effect's outcome."""

    step: str
    request: str
    kind: RequestKind
    elapsed: float
    item: int | None = None
    read: Read = _NONE
    sources: Sources = ()
    memory: str | None = None
    offer: str = ""
    skips: Sequence[str] = ()
    forced: bool = False
    code: str | None = None


class Answered(_Base, stored_as="answered"):
    """The open step no longer waits. With `item`, that effect is known not to be under way."""

    item: int | None = None
    again: Sequence[str | None] = ()
    """The memories that its rule is to judge afresh."""


class Confirmed(_Base, stored_as="confirmed"):
    """The open action stands on a person's yes to its arguments. With no grant, it no longer does."""

    grant: str | None = None
    request: str | None = None


class OnCandidate(_Base):
    """A verdict on one memory, with what it went by that cannot be worked out afterwards. Its content is the reason."""

    step: str
    memory: str | None
    stood: Sequence[float] | None = None
    """The memory's authority and confidence."""
    agreeing: Sequence[str] = ()
    disputes: Sequence[str] = ()
    independent: int = 1
    roles: Sequence[str] | None = None
    """With `independent`, from the provenance that the rule saw."""
    needs_person: bool = False
    """A doubt, a revoked grant or advice that had ended called for a person, whatever the rule and its floor."""
    standing: bool = False
    """It was granted on an earlier yes that still stood."""
    overtaken: bool = False
    """Its memory ended while the rule ran, so the rule's own verdict is not on record."""


class Judged(OnCandidate, stored_as="verdict"):
    verdict: Verdict
    denied: str | None = None
    """The digest of the value, if a person denied it."""


class Rejudged(_Base, stored_as="rejudged"):
    """Changed code has looked again at a grant, or with none at the open request."""

    step: str
    code: str | None
    grant: str | None = None
    stands: bool = True


class Began(_Base, stored_as="began"):
    """An effect is about to be called. Where a guard or a thread may need them, its content is the arguments."""

    step: str
    """The action's name, or the tool's."""
    item: int
    grants: Sequence[str]
    role: str | None = None
    """For a tool, who must say what became of it."""


class AdviceLimited(_Base, stored_as="advice_limited"):
    """There were more memories than a parameter takes."""

    step: str
    key: str
    parameter: str
    limit: int


class LoopStarted(_Base, stored_as="loop"):
    """Begins a transcript. Its content is the prompt and the options."""

    step: str
    rounds: int
    read: Read = _NONE
    sources: Sources = ()
    converses: bool = False
    """It was given its thread, or answers there, so later turns are told of its calls."""


class Replied(_Base, stored_as="reply"):
    """Its content is the model's turn. Its tool calls are numbered on from those that the step has had before."""

    first_item: int
    calls: int
    saw: int | None = None
    """For a host's call: how many rows the journal had when its model made it."""
    read_only: bool = False
    """The host says so of a tool that the agent does not declare."""


class TranscriptCut(_Base, stored_as="cut"):
    """Its facts are those of a `Cut`, and its content is the summary."""

    step: str
    target: int = 0
    window: int = 0
    attachments: bool = False
    newest: bool = False


class Reconsidered(_Base, stored_as="reconsidered"):
    """The model was shown what the requester had written since it proposed a call."""

    step: str
    item: int
    turns: Sequence[str]
    kept: bool


class LoopDropped(_Base, stored_as="loop_dropped"):
    """A loop that had performed no effect has failed, and `retry=` starts it again."""

    step: str


class _AboutCall(_Base):
    """One call of a tool, or of an effect action. For an action, `tool` is its own name."""

    step: str
    tool: str
    item: int


class ToolResult(_AboutCall, stored_as="tool_result"):
    """Its content is what goes back to the model."""

    ran: bool
    """For an effect: it was performed."""
    failed: bool
    grants: Sequence[str] = ()
    read: Read = _NONE
    sources: Sources = ()
    constant: bool = False
    """It is a string that stands in the tool's own code."""
    answers: bool = False
    """It was a hand-off, and the result of its run ends the loop."""
    is_json: bool = False
    """A host's tool returned data, and not a string."""
    kept_effect: bool = False
    """It was performed in an earlier run, whose loop this one continues."""


class ChildStarted(_AboutCall, stored_as="child"):
    """A run was stored for a delegate, one of its items, or a call of an agent."""

    child: str


class Consulted(_Base, stored_as="consulted"):
    """A tool that `ctx.llm` called. Its content has the arguments and the text of the result."""

    step: str
    sources: Sources = ()


class Heard(_Base, stored_as="heard"):
    """What a host's model has read from memory. Its content has digests of the history that it accounts for."""

    step: str
    read: Read = _NONE


class IdleRule(_Base, stored_as="idle_rule"):
    """A prohibition in the run's scope names no tool, or no argument, that any agent has."""

    rule: str
    why: str


class AtTheGate(_AboutCall):
    """What the gate went by that cannot be worked out afterwards. Its content has any `Precedents`."""

    seen: Sequence[str] = ()
    """The grants of the values that they were given."""
    weakest: int | None = None
    """The highest floor that all the sources behind the call met."""
    newest_record: int | None = None
    waiting: Sequence[str] = ()
    """What `ctx.calls` held of the thread: its newest record, and the keys of the calls that waited."""


class CallAsked(AtTheGate, stored_as="call_asked"):
    """Its content has what was shown: the arguments, a tool's `advice`, and as `pins` any input that differs."""

    request: str
    mark: str
    effect: bool
    elapsed: float
    forced: bool = False
    covers: Sequence[str] = ()
    shows: Sequence[str] = ()
    code: str | None = None
    """For an action with `confirm=`, the fingerprint of its code."""
    asks: Sequence[Sequence[Any]] = ()
    """Everyone who had to agree, each as a `Who`. It is empty if only the first is known."""


class CallAllowed(AtTheGate, stored_as="call_allowed"):
    grants: Sequence[str]
    """The guards' own, or those of the people who agreed."""


class CallRefused(AtTheGate, stored_as="call_refused"):
    """Its content has the reason and the arguments."""

    denied: bool
    withdrawn: bool = False
    """The gate allowed it, and its model took it back."""
    guard: str | None = None
    """The one that rejected it, if any did."""


class CallUnenforced(AtTheGate, stored_as="call_unenforced"):
    """It went ahead, though the gate would have stopped it. Its content has the reason and the arguments."""

    would_be: Literal["rejected", "escalated"]


class Member(OnCandidate, stored_as="member"):
    """The latest verdict on one candidate for a set."""

    of: str
    """The node of the rule on its inputs."""
    verdict: Verdict | Literal["ineligible"]
    grant: str | None = None
    request: str | None = None
    gap: bool = False
    """It is left out, and nobody decided that it should be."""
    forced: bool = False
    code: str | None = None
    offer: str = ""
    judged_at: float = 0


class Item(_Base, stored_as="item"):
    item: int
    read: Read = _NONE
    sources: Sources = ()
    skipped: bool = False
    """It failed, and `on_error="skip"` went on without it."""


class Raised(_Base, stored_as="raised"):
    """Its content is the error and its traceback."""

    step: str
    item: int | None = None


class Round(_Base, stored_as="round"):
    accepted: bool
    read: Read = _NONE
    sources: Sources = ()
    continues: bool = False
    """The loop's transcript is kept for the next draft. A critique is then a part of it."""


class ModelCall(_Base, stored_as="call"):
    """Its content is what was sent and the reply. In a loop it has none, since the transcript holds those."""

    step: str
    model: str
    usage: Sequence[Any]
    item: int = 0
    seconds: float = 0
    of: str | None = None
    """For a rule's call, the rule's node. Its own is that of the verdict, since it may quote the memory."""
    aside: bool = False
    """The framework made it, and not the step."""


class Studied(_Base, stored_as="studied"):
    """The run has tried to learn from a message. What came of it is kept on the message."""

    message: str
    is_its_requesters: bool
    usage: Sequence[Any] = ()


class Carried(_Base, stored_as="carried"):
    """The rows after it are the progress that this step made in an earlier run."""

    step: str
    origin: str


class Lapsed(_Base, stored_as="lapsed"):
    grants: Sequence[str]
    again: Sequence[str] = ()
    """Those whose steps may run once more on the same entries."""


class WayRound(_Base, stored_as="way_round"):
    text: str
    fatal: bool


class Unremembered(_Base, stored_as="unremembered"):
    step: str
    reason: str


class Ended(_Base):
    step: str
    elapsed: float = 0
    read: Read = _NONE
    began: float | None = None
    """None if it was not recorded. Then neither were its attempts, its clock or its model's tool calls."""
    attempts: int = 1
    clock: Sequence[float] = ()
    """What `ctx.now` gave, the first few times."""


class OfChild(_Base):
    """What a child run has used since it was last told of."""

    child: str
    inner_steps: int = 0
    usage: Sequence[Any] = ()
    acted: Sequence[str] = ()
    """The grants that its effects stood on."""


class ChildReported(OfChild, stored_as="child_reported"):
    """A child run has ended or begun to wait."""

    step: str
    item: int
    rows: int
    """How many its journal had."""
    elapsed: float
    has_acted: bool = False
    wakes_at: float | None = None
    grants: Sequence[str] = ()
    """For a delegate, those behind its result."""
    cleared: Sources = ()
    """Those behind a result that has passed the gate. They hold no call up, and still limit what is written."""
    by_model: bool = False


class Done(Ended, _OnEntries, stored_as="done"):
    """An action's result. Its content is the values. Each other kind of step has a subclass."""

    outcome: int
    out: Sequence[Sequence[Any]]
    """For each value, its slot and the facts that it makes true."""
    advised: bool = False
    effect: bool = False
    followed: bool = False
    surprise: bool = False
    """A value is of a subclass that the plan did not count on."""
    final: bool = False
    sources: Sources = ()
    gated: bool = False
    """A person agreed to its arguments, so the sources behind those are not behind its result."""
    answered: bool = False
    """Its value is one that a person sent."""
    by_model: bool = False
    wakes_at: float | None = None
    """The run sleeps until then, before it makes any use of the result."""

    @property
    def times(self) -> int:
        """How often it counts in `run.actions`."""
        return 1


class FannedOut(Done, stored_as="fanned_out"):
    """Its values are in the `Item` rows."""

    items: int
    repeats: int | None = None
    """How many items were done, if some were skipped."""

    @property
    def times(self) -> int:
        return self.items if self.repeats is None else self.repeats


class Refined(Done, stored_as="refined"):
    """Its value is in that `Round` row."""

    round: int
    accepted: bool


class Delegated(Done, OfChild, stored_as="delegated"):
    pass


class Kept(Done, stored_as="kept"):
    """A result that a rerun took from an earlier run."""

    origin: str
    """The node of the step that first made it."""
    acted: Sequence[str] = ()
    repeats: int | None = None
    """For a fan-out, how many items were done."""
    tool_runs: Mapping[str, int] = _NONE
    """For a loop, how often it had called each tool."""

    @property
    def times(self) -> int:
        return 1 if self.repeats is None else self.repeats


class FromTheGate(Done):
    """Its values are `Approved` ones."""

    @property
    def times(self) -> int:
        return 0


class Promoted(FromTheGate, stored_as="promoted"):
    grant: str
    own: bool = False
    """The grant was made for this run alone."""
    skips: Sequence[str] | None = None
    code: str | None = None


class Gathered(FromTheGate, stored_as="gathered"):
    members: Sequence[str]
    """The grant of each value in the set."""


class Failed(Ended, stored_as="failed"):
    """Its content is the error."""

    inputs: Mapping[str, int] = _NONE
    fatal: str | None = None
    items: int = 0
    """How many items of a fan-out it had performed before."""
    by_model: bool = False
    """A model call raised the error."""
    refused: Literal["attachments", "words"] | None = None
    """What in the prompt the model would not take."""


class DelegateFailed(Failed, OfChild, stored_as="delegate_failed"):
    pass


class Refused(_OnEntries, stored_as="refused"):
    """Its content says who refused, and why."""

    denied: bool
    fatal: str | None = None
    denials: Sequence[str] = ()
    sources: Sources = ()
    """What the guard had read whose reason this is."""
    items: int = 0
    """How many items of a fan-out it had performed before."""


Row: TypeAlias = (
    Started
    | OutOfBudget
    | Woke
    | Rebudgeted
    | Input
    | Planned
    | Opened
    | Dropped
    | Asked
    | Answered
    | Confirmed
    | Judged
    | Rejudged
    | Began
    | AdviceLimited
    | LoopStarted
    | Replied
    | TranscriptCut
    | LoopDropped
    | Reconsidered
    | ToolResult
    | ChildStarted
    | ChildReported
    | Consulted
    | Heard
    | IdleRule
    | CallUnenforced
    | CallAsked
    | CallAllowed
    | CallRefused
    | Member
    | Item
    | Raised
    | Carried
    | Studied
    | Round
    | ModelCall
    | Lapsed
    | WayRound
    | Unremembered
    | Done
    | Failed
    | Refused
)


def encode(row: Row, run_id: str, seq: int, at: float) -> StoredRow:
    given = vars(row)
    facts = {
        name: value
        for name, default in _DEFAULTS[type(row)].items()
        if (value := given[name]) != default and (value or default not in ((), _NONE))
    }
    content = None if row.content is None else to_json(row.content)
    return StoredRow(run_id, seq, _KINDS[type(row)], at, row.node, to_json(facts), content)


def decode(stored: StoredRow) -> Row:
    content = stored.content and json.loads(stored.content)
    row: Row = _CLASSES[stored.kind](node=stored.node, content=content, **json.loads(stored.facts))
    return row
