import asyncio
import secrets
from functools import partial

import pytest

from blackboard import Message, Status
from blackboard.integrations import temporal
from tests.learning.pupil import ANN, Talk, assistant, ban, call, everything_stored, fact, forget
from tests.support import eventually, server


@pytest.mark.parametrize("runner", ["keeper", "Temporal"])
def test_turns_that_run_in_the_background_learn_obey_and_forget(open_rt, database, runner):
    talk = Talk(open_rt, assistant(name=secrets.token_hex(4)))
    rt, agent = talk.rt, talk.agent
    work = rt.keep if runner == "keeper" else partial(temporal.work, server("TEMPORAL"), rt)
    talk.lessons = {
        "I live in Quokka. Never post": [
            fact("Lives in Quokka", "in Quokka", "home"),
            ban("Never post", "post"),
        ],
        "Forget my home": [forget("home", quote="my home")],
    }
    talk.replies[:] = [call("post", text="Hello")]

    async def main():
        worker = asyncio.create_task(work([agent], until=(stop := asyncio.Event())))
        try:
            for text in talk.lessons:
                id = await rt.astart(agent, Message.user(text), by=ANN, thread="t")
                await asyncio.to_thread(eventually, lambda id=id: rt.get_run(id).status is Status.DONE)
        finally:
            stop.set()
            await worker

    asyncio.run(main())
    assert (talk.made.sent, talk.known()) == ([], ["Never post"])
    assert len(talk.learner.requests) == 2
    assert "quokka" not in everything_stored(database)
