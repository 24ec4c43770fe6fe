"""Learning outside a run, for `rt.memory`."""

from collections.abc import Sequence
from dataclasses import dataclass

from .. import gate
from ..board import InputError, Principal, Record, Remembered
from ..memory._claims import cited_ids
from ..memory._known_rules import known_tools
from ..memory._learner import ROLE, brief_on, propose
from ..memory._lessons import Lesson, lesson_from
from ..memory._rows import is_live, require
from ..memory._writer import Writer
from ..models import carry_out
from ..store import EVERYWHERE, Database, Tx
from ..store.records import StoredRecord
from ._model_events import OutsideRuns
from ._turn_taking import runs_around_the_caller


@dataclass(frozen=True)
class Teacher:
    db: Database
    writer: Writer
    outside: OutsideRuns

    def learn(self, observation: str, kinds: Sequence[type[Remembered]]) -> Lesson:
        with self.db.read() as tx:
            said = _words_of_a_person(tx, observation)
            tools = gate.Tools(known_tools(tx))
            brief = brief_on(tx, said, kinds, tools.arguments)
        proposals = carry_out(propose(self.outside.models, brief, self.outside.watch(ROLE, said.scope)))
        screened = gate.screen(self.db, self.writer, said, proposals)
        with gate.scrubbing(self.db, dry_run=not screened.forgets), self.db.write(EVERYWHERE) as tx:
            gate.learn(tx, _words_of_a_person(tx, observation), screened, tools)
            erased = gate.forget_as_asked(tx, require(tx, observation), runs_around_the_caller(tx))
            return lesson_from(tx, [observation], erased)

    def undo(self, learned: Record | str, by: Principal) -> Record | None:
        if isinstance(learned, Record) and learned.state == "erased":
            return gate.learn_again(self.db, self.writer, learned, by)
        with self.db.write(EVERYWHERE) as tx:
            return gate.undo(tx, cited_ids([learned])[0], by)


def _words_of_a_person(tx: Tx, id: str) -> StoredRecord:
    row = require(tx, id)
    is_their_own = row.type is None and row.role in (None, "user") and not row.source.startswith("file:")
    if not (is_their_own and row.speaker and is_live(row, tx.now)):
        raise InputError(f"{id} is not a live record of what a person said. For other text, use extract().")
    return row
