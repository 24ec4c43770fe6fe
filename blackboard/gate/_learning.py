"""Carry out what a model has proposed from a person's message. It can add a rule, and only they can lift one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ..board import (
    Authority,
    AuthorityError,
    InputError,
    Principal,
    Record,
    Remembered,
    digest,
    named,
    stored_name,
    to_json,
    visible_from,
)
from ..memory import _learned
from ..memory._claims import Claim
from ..memory._kinds import Prohibition
from ..memory._known_rules import idle_among, is_a_rule
from ..memory._learner import passages_of
from ..memory._lessons import Notes, keep_notes, notes_on
from ..memory._observations import Said, observe
from ..memory._prohibitions import Ban, ban_in
from ..memory._proposals import Proposal, sift
from ..memory._quotes import is_in, words_of
from ..memory._rows import is_live, origin_of, record_of, require
from ..memory._telling_words import shares_a_word
from ..memory._writer import Writer
from ..store import PROHIBITION, Database, Tx, Where, new_id, records, with_prefix
from ..store.records import StoredRecord
from ._forgetting import forget
from ._lifting import ask_to_lift
from ._revocation import require_authority


@dataclass(frozen=True)
class Screened:
    """The proposals from one message that may be carried out, and why the others may not."""

    said: str
    claims: Sequence[tuple[Proposal, Claim]]
    forgets: Sequence[Proposal]
    dropped: Sequence[str]


@dataclass(frozen=True)
class Tools:
    arguments: Mapping[str, Sequence[str]]
    """By the name of each tool and effect."""
    effects: Sequence[str] = ()


def screen(db: Database, writer: Writer, said: StoredRecord, proposals: Sequence[Proposal]) -> Screened:
    """Ahead of the transaction, since the write filter is the application's code."""
    with db.read() as tx:
        kept, dropped = sift(tx, proposals, said, passages_of(tx, said))
    claims = []
    for proposal in (one for one in kept if one.value):
        try:
            claim = _learned.claim_for(proposal, said)
            why = writer.screen(claim) and "the write filter rejected it"
        except InputError:
            why = "it cannot be stored, or its message has ended"
        if why:
            dropped.append(proposal.dropped(why))
        else:
            claims.append((proposal, claim))
    return Screened(said.id, claims, [one for one in kept if one.value is None], dropped)


def learn(tx: Tx, said: StoredRecord, screened: Screened, tools: Tools) -> None:
    """What is to be forgotten is only noted, for `forget_as_asked`."""
    notes = Notes(dropped=list(screened.dropped))
    to_forget = [(one, _under_its_key(tx, said, one)) for one in screened.forgets]
    for proposal, claim in screened.claims:
        _add(tx, said, proposal, claim, notes, tools)
    for proposal, rows in to_forget:
        if not rows and _is_ahead(tx, said):
            notes.error = "it may be about an earlier message, from which nothing could be learned yet"
            notes.failures = notes_on(said).failures + 1
        elif not rows:
            notes.dropped.append(proposal.dropped("nothing was learned from them under that key"))
        for row in (row for row in rows if not _is_only_corrected(tx, row, proposal, screened)):
            if is_a_rule(tx, row):
                ask_to_lift(tx, row, said, None, notes)
            else:
                notes.to_forget.append(row.id)
    bans = [
        ban for row in records.among(tx, "id", notes.added, {"prohibitions": True}) if (ban := ban_in(row))
    ]
    notes.uncovered = [name for name in tools.effects if bans and not any(ban.names(name) for ban in bans)]
    keep_notes(tx, said.id, notes)


def _under_its_key(tx: Tx, said: StoredRecord, proposal: Proposal) -> list[StoredRecord]:
    """If none is in force, the last that was: it has ended, but its words are still there."""
    theirs = Where(learned_from=said.speaker, scopes=visible_from(said.scope), key=proposal.key or "")
    found = [row for row in records.find(tx, theirs, {"memories": True}) if not _said_later(tx, row, said)]
    ended = [row for row in found if row.ended is not None and not is_a_rule(tx, row)]
    return [row for row in found if row.ended is None] or ended[-1:]


def _is_ahead(tx: Tx, said: StoredRecord) -> bool:
    """Whether an earlier message of theirs has yet to be learned from."""
    theirs = Where(unlearned=said.unlearned or "", scope=said.scope, speaker=said.speaker, live_at=tx.now)
    return any(notes_on(row).failures for row in records.find(tx, theirs, {"up_to": int(said.seq) - 1}))


def _is_only_corrected(tx: Tx, row: StoredRecord, forgetting: Proposal, screened: Screened) -> bool:
    """A model may propose to forget what it replaces. It takes other words of the message to mean more than that."""
    return any(
        (new.key, stored_name(type(claim.value))) == (row.key, row.type)
        and not _says_the_same(row, claim)
        and (is_a_rule(tx, row) or is_in(forgetting.quote, new.quote))
        for new, claim in screened.claims
    )


def _add(tx: Tx, said: StoredRecord, proposal: Proposal, claim: Claim, notes: Notes, tools: Tools) -> None:
    value = claim.value
    known_tools = list(tools.arguments.items())
    if (
        isinstance(value, Prohibition)
        and known_tools
        and (idle := idle_among(known_tools, Ban(value.tool, value.where)))
    ):
        notes.dropped.append(proposal.dropped(f"{idle}, so it forbids nothing"))
        return
    known = _learned.learned_from(tx, said.speaker or "", said.scope, [stored_name(type(value))])
    claim.key = proposal.key or digest(value.statement)[:8]
    holder = next((row for row in reversed(known) if row.key == claim.key), None)
    same = next((row for row in known if _says_the_same(row, claim)), None)
    if same and holder in (None, same):
        # A model may restate a note and quote anything for it. That would tie other words to the memory.
        if same.scope == said.scope and shares_a_word(same.text, proposal.quote):
            claim.key = same.key
            _learned.store(tx, claim)
        return
    is_outdated = holder is not None and _said_later(tx, holder, said)
    stays = holder and (holder.id in notes.added or is_a_rule(tx, holder))
    if is_outdated and not stays:
        notes.dropped.append(proposal.dropped("they have since said otherwise"))
        return
    if stays:
        claim.key = _learned.free_key(claim.key, [row.key for row in known])
    new = _learned.store(tx, claim)
    if holder and not stays and holder.authority > max(new.giver or 0, Authority.AGENT):
        notes.dropped.append(
            f"{new.id} is not in use, since someone with more authority has confirmed {holder.id}."
        )
        return
    notes.added.append(new.id)
    notes.replaced += [old.id for old in _learned.replaced_by(tx, new)]
    if holder and stays and not (is_outdated or holder.id in notes.added or _is_as_strict(new, holder)):
        ask_to_lift(tx, holder, said, new, notes)


def _says_the_same(row: StoredRecord, claim: Claim) -> bool:
    return row.value == to_json(claim.packed)


def _said_later(tx: Tx, row: StoredRecord, said: StoredRecord) -> bool:
    """A message whose learning failed is tried again after later ones, and must not undo them."""
    cited = with_prefix("obs_", (id for support in origin_of(row)[0] for id in support.cited))
    return bool(records.among(tx, "id", cited, {"after": int(said.seq), "speaker": said.speaker}))


def _is_as_strict(new: StoredRecord, old: StoredRecord) -> bool:
    wider, narrower = (ban_in(row) if row.role == PROHIBITION else None for row in (new, old))
    return bool(
        wider and narrower and wider.names(narrower.tool) and wider.where.items() <= narrower.where.items()
    )


def note_failure(tx: Tx, said: StoredRecord, error: str) -> None:
    keep_notes(tx, said.id, Notes(error=error, failures=notes_on(said).failures + 1))


def forget_as_asked(tx: Tx, said: StoredRecord, spare: Collection[str]) -> list[Record]:
    """Returns what was erased. Scrub the database afterwards."""
    notes = notes_on(said)
    erased = []
    for id in notes.to_forget:
        for row in records.load(tx, [id]).values():
            erased.append(record_of(row, tx.now))
            forget(tx, row, said.speaker or "", asked_in=[said.id], spare=spare)
    # A key such as "diabetes" would give the memory away.
    forgotten = [[one.id, one.type, None if _repeats(one.key, one.text) else one.key] for one in erased]
    keep_notes(tx, said.id, replace(notes_on(require(tx, said.id)), to_forget=[], forgotten=forgotten))
    return erased


def _repeats(key: str | None, statement: str) -> bool:
    return any(is_in(word, statement) for word in words_of(key or ""))


def undo(tx: Tx, id: str, by: Principal) -> Record | None:
    """Returns the memory that holds again, if this one had replaced one."""
    row = require(tx, id)
    if row.learned_from is None or not (is_live(row, tx.now) or row.state == "held"):
        raise InputError(f"{id} was not learned from a message, or has ended. There is nothing to undo.")
    strength = max(row.authority, row.giver or 0)
    is_their_own = by.name == row.learned_from and row.authority <= max(by.authority, Authority.AGENT)
    require_authority(by, max(strength, Authority.MEMBER), is_their_own, f"undo {id}")
    _learned.take_back(tx, row, by.name, strength, "Its learning was undone.")
    restored = _learned.restore_predecessor(tx, row)
    return record_of(restored, tx.now) if restored else None


def learn_again(db: Database, writer: Writer, forgotten: Record, by: Principal) -> Record:
    """Undo a forgetting. Its speaker says the words anew, since nothing of them was kept."""
    classes = named(forgotten.type or "", [Remembered])
    quote = forgotten.provenance.quote or forgotten.text
    if forgotten.packed is None or not classes:
        raise InputError("Its words were erased, and this process did not see them. They must be said again.")
    if forgotten.speakers[:1] != (by.name,):
        raise AuthorityError(f"Only whoever said it can bring it back, and that is not {by.name}.")
    with db.write(forgotten.scope) as tx:
        [said] = observe(tx, [Said(quote, by, f"thread:{new_id('undo')}", forgotten.scope, role="user")])
        claim = _learned.claim_for(
            Proposal(forgotten.value(classes[0]), quote, forgotten.key), require(tx, said.id)
        )
    return writer.write(claim)
