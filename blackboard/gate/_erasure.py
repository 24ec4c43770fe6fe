"""Erasure: delete what a person said, and all that was made from it."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from ..board import Authority, Principal, StoreError, to_json, validate_label
from ..memory._claims import rewrite_on_remaining_supports
from ..memory._endings import Cascade, cascade
from ..memory._rows import is_live
from ..memory._rules import doubt_predecessors, leave_marks
from ..memory._supports import rename_everywhere
from ..memory._thread_notes import restore_notes
from ..store import (
    EVERYWHERE,
    LATER,
    UNFINISHED,
    Database,
    Edge,
    Reach,
    Tx,
    audit,
    below,
    descendants,
    grants,
    journal,
    ledger,
    new_id,
    person,
    records,
    requests,
    run_of,
    runs,
    sessions,
    stop_runs,
    unlink,
    with_prefix,
)
from ._forgetting import forget, may_forget
from ._revocation import require_authority

_ERASED = "(erased)"


def erase(db: Database, name: str, by: Principal, dry_run: bool) -> Reach:
    with scrubbing(db, dry_run):
        return _erase(db, name, by, dry_run)


def erase_memory(db: Database, id: str, by: Principal, spare: Collection[str], dry_run: bool) -> Reach:
    with scrubbing(db, dry_run), db.write(EVERYWHERE) as tx:
        tx.allow_pauses()
        return forget(tx, may_forget(tx, id, by), by.name, spare=spare, dry_run=dry_run)


@contextmanager
def scrubbing(db: Database, dry_run: bool = False) -> Iterator[None]:
    """What is deleted inside this leaves no copy in the database's files."""
    try:
        yield
        if not dry_run:
            db.scrub()
    except StoreError as error:
        raise StoreError(
            f"{error} The words may still be on disk, so erase again once that is fixed."
        ) from error


def _erase(db: Database, name: str, by: Principal, dry_run: bool) -> Reach:
    with db.write(EVERYWHERE) as tx:
        tx.allow_pauses()
        said = records.briefs(
            tx, {"speaker": validate_label(name, "A principal's name"), "observations": True}
        )
        gone = _all_of(tx, name, [row.id for row in said])
        # What someone gave to runs or decided has no authority of its own, so a member may erase it.
        needed = max((row.authority for row in said), default=0)
        if below(tx, [person(name)]):
            needed = max(needed, Authority.MEMBER)
        require_authority(by, needed, by.name == name, f"erase what {name} said")
        # A memory that stood only on their confirmation holds none of their words, so it ends without being erased.
        unsupported = cascade(
            tx,
            records.load(tx, with_prefix(("obs_", "mem_"), gone)).values(),
            revoked=True,
            by=Authority.OWNER,
        )
        ending = Cascade(list(dict.fromkeys([*gone, *unsupported.nodes])), {}, revoked=True)
        reach = ending.reach(tx)
        whole = [node for node in with_prefix("run_", gone) if "/" not in node]
        affected = [*reach.stopped, *reach.replanned, *whole]
        states = runs.among(tx, {*affected, *reach.finished})
        reach = replace(
            reach,
            stopped=tuple(sorted(row.id for row in states if row.status in UNFINISHED)),
            replanned=(),
            finished=tuple(sorted(row.id for row in states if row.status not in UNFINISHED)),
        )
        if dry_run:
            return reach
        ended = list(records.load(tx, reach.records).values())
        doubt_predecessors(tx, [row for row in ended if is_live(row, tx.now)])
        ending.carry_out(tx, reach, "something that it relied on was erased")
        _delete(tx, gone, whole, name)
        runs.mark_erased(tx, [*reach.stopped, *reach.finished])
        labels = _labels_naming(tx, name)
        labelled = [row.id for row in records.among(tx, "source", labels)]
        blanked = audit.blank(tx, [*gone, *labelled], name)
        audit.log(
            tx, "erase", "", {**vars(reach), "blanked": blanked}, actor=None if by.name == name else by.name
        )
        deleted = set(gone)
        # First, since SQLite would give a new record the number of a turn that was deleted.
        restore_notes(tx, [row for row in ended if row.id in deleted])
        rewrite_on_remaining_supports(tx, ended, whole)
        leave_marks(tx, [row for row in ended if row.id in deleted])
        rename_everywhere(tx, name, _ERASED, labels)
        _rename_in_prompts(tx, labelled, labels)
        sessions.end_all_of(tx, name)
    return reach


def _labels_naming(tx: Tx, name: str) -> dict[str, str]:
    """The sources that are named for a person, such as "chat:dana", each with a new name that keeps it apart."""
    whole = re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", re.IGNORECASE)
    renamed = {}
    for label in records.sources_holding(tx, name):
        # What comes before a colon says what kind of source it is, and code goes by that.
        kind, colon, rest = label.partition(":") if ":" in label else ("", "", label)
        if (
            whole.search(rest)
            and kind not in ("tool", "confirmation")
            and not label.startswith(("run_", "fork_"))
        ):
            renamed[label] = kind + colon + whole.sub(new_id("erased"), rest)
    return renamed


def _rename_in_prompts(tx: Tx, ids: list[str], labels: Mapping[str, str]) -> None:
    """`render` puts the name of a record's source in a prompt."""
    readers = with_prefix("run_", (edge.child for edge in below(tx, descendants(tx, ids, [Edge.DERIVED]))))

    def renamed(kind: str, content: str) -> str:
        for old, new in labels.items():
            content = content.replace(to_json(f'"{old}"')[1:-1], to_json(f'"{new}"')[1:-1])
        return content

    for run in set(map(run_of, readers)):
        journal.rewrite(tx, run, renamed)


def _all_of(tx: Tx, name: str, said: list[str]) -> list[str]:
    """A plain yes to a call is erased by itself: no model or step was given any of its words."""
    given = [edge.child for edge in below(tx, [person(name)])]
    yeses = [
        one
        for one in requests.among(tx, with_prefix("req_", given))
        if one.kind == "confirm" and one.answer and one.answer.keys() == {"grant"}
    ]
    plain = {id for one in yeses for id in (one.id, (one.answer or {})["grant"])}
    others = _erasable(tx, [*(id for id in given if id not in plain), *said])
    return list(dict.fromkeys([person(name), *others, *sorted(plain)]))


def _erasable(tx: Tx, roots: list[str]) -> list[str]:
    """The ids of all that could hold the roots' words. A run takes its requests, grants, memories and children."""
    found: list[str] = []
    kinds = [kind for kind in Edge if kind not in (Edge.CONTRADICTS, Edge.VOUCHES, *LATER)]
    while roots:
        found = descendants(tx, [*found, *roots], kinds)
        whole = [node for node in with_prefix("run_", found) if "/" not in node]
        known = set(found)
        written = [row.id for row in records.briefs_among(tx, "run_id", whole)]
        parts = [
            *written,
            *requests.of_runs(tx, whole),
            *grants.of_runs(tx, whole),
            *runs.children(tx, whole),
        ]
        roots = [id for id in parts if id not in known]
    return found


def _delete(tx: Tx, gone: Collection[str], whole: Collection[str], name: str) -> None:
    records.delete(tx, with_prefix(("obs_", "mem_"), gone))
    for grant in grants.among(tx, with_prefix("grt_", gone)):
        approvers = [None if one == name else one for one in grant.approvers]
        state = "revoked" if grant.state == "revoked" else "erased"
        grants.update(tx, [grant.id], value=None, reason="", standing=None, approvers=approvers, state=state)
    # One that is still open asks whether an effect happened, which is worth knowing and needs none of the words.
    for request in requests.among(tx, with_prefix("req_", gone)):
        votes = [
            {**vote, "by": _ERASED if vote["by"] == name else vote["by"], "reason": ""}
            for vote in request.votes
        ]
        requests.update(tx, request.id, votes=votes)
    requests.blank(tx, with_prefix("req_", gone))
    journal.blank_runs(tx, whole)
    ledger.blank_requester(tx, person(name))
    steps: dict[str, list[str]] = {}
    for node in with_prefix("run_", gone):
        steps.setdefault(run_of(node), []).append(node)
    for run, nodes in steps.items():
        journal.blank_nodes(tx, run, nodes)
    stop_runs(tx, whole, "something that it relied on was erased")
    unlink(tx, [person(name), *with_prefix(("obs_", "mem_"), gone)])
