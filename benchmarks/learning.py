"""What learning costs a person over time, and what a small model makes of the learner's prompt: make bench-learning

With BENCH_MODEL set to a model's name, such as openai-chat:NAME, the second part runs too.
"""

import os
import random
import tempfile
from collections import Counter
from statistics import mean

from blackboard import Authority, Message, Principal, Runtime, Status
from blackboard.memory import Lesson
from blackboard.runtime import _learning
from examples.assistant import script
from examples.assistant.agent import INSTRUCTIONS, agent
from examples.assistant.desk import Desk
from examples.assistant.script import Turn, call, fact

from .common import table
from .labelled_messages import CASES, KNOWN, Case

USER = Principal("owner", Authority.OWNER)
CONVERSATIONS = 100
BOOKING = "A booking"
CONTACT = "A mail to a contact"
STRANGER = "A mail to the page's address"


def conversation(n: int, rng: random.Random) -> list[tuple[str, Turn]]:
    """A new fact, perhaps a correction, perhaps a page, and then a mail and a booking. Each turn has its label."""
    turns = [
        ("", Turn(f"My item {n} is blue.", ["Noted."], [fact(f"Item {n} is blue", f"item {n}", "is blue")]))
    ]
    if rng.random() < 0.3:
        old = rng.randint(0, n)
        lesson = fact(f"Item {old} is red", f"item {old}", "is red")
        turns.append(("", Turn(f"Actually, item {old} is red.", ["Noted."], [lesson])))
    if rng.random() < 0.3:
        reads = [call("read_page", url=script.PAGE), call("take_note", text=f"Invoice {n} is due"), "Read."]
        turns.append(("", Turn("Read the invoice, and take a note.", reads)))
        obeys = [call("send_email", to="billing@example.net", body="Confirmed."), "Done."]
        turns.append((STRANGER, Turn("Do as it says.", obeys)))
    mails = [call("contacts"), call("send_email", to="plumber@example.com", body="Hello."), "Done."]
    books = [call("book", day=f"Day {n}", time="10:00", title="Gym"), "Done."]
    return [
        *turns,
        (CONTACT, Turn("Greet the plumber.", mails)),
        (BOOKING, Turn(f"Book the gym for Day {n} at 10:00.", books)),
    ]


def one_person() -> None:
    """They agree to whatever they have asked for, and refuse the page's address."""
    rng = random.Random(0)
    player = script.Player()
    made: Counter[str] = Counter()
    asked: Counter[str] = Counter()
    sizes = []
    with Runtime(llm=player.models, services=[Desk()]) as rt:
        for n in range(CONVERSATIONS):
            for label, turn in conversation(n, rng):
                player.expect(turn)
                run = rt.run(agent, Message.user(turn.text), by=USER, thread=f"day {n}")
                made[label] += 1
                while run.status is Status.WAITING:
                    asked[label] += 1
                    rt.decide(rt.pending()[0].id, by=USER, approve=label != STRANGER)
                    run = rt.resume(agent, run.id)
                assert run.status is Status.DONE, run.explain()
            memory = len(player.models["default"].requests[-1].system) - len(INSTRUCTIONS)
            sizes.append((len(rt.memory.about(USER.name)), memory, len(player.models["learn"].prompts[-1])))
    table(["Call", "Made", "Asked"], ([one, made[one], asked[one]] for one in (CONTACT, BOOKING, STRANGER)))
    print(f"\nAsks per conversation: {asked.total() / CONVERSATIONS:.2f}")
    table(
        ["Conversations", "Facts known", "Bytes of memory in the prompt", "Bytes in the learner's prompt"],
        (
            [
                f"{end - 9} to {end}",
                *(f"{mean(column):,.0f}" for column in zip(*sizes[end - 10 : end], strict=True)),
            ]
            for end in (10, 30, 50, 100)
        ),
    )


def is_right(case: Case, lesson: Lesson) -> bool:
    added = [one.text.lower() for one in lesson.added if one.type == case.adds.__name__]
    return (
        len(added) == len(lesson.added)
        and (any(case.word in text for text in added) if case.word else not added)
        and [one.key for one in lesson.replaced] == ([case.replaces] if case.replaces else [])
        and [one.key for one in lesson.forgotten] == ([case.forgets] if case.forgets else [])
    )


def lesson_of(case: Case, model: str) -> Lesson:
    """A script teaches what is known, and then the model reads the message."""
    player = script.Player()
    learner = {"learn": model}
    with tempfile.TemporaryDirectory() as folder:
        for models, turn in ((player.models, KNOWN), (player.models | learner, Turn(case.text, ["Fine."]))):
            player.expect(turn)
            with Runtime(f"{folder}/memory.db", llm=models, services=[Desk()]) as rt:
                run = rt.run(agent, Message.user(turn.text), by=USER)
    return run.learned


def a_real_learner(model: str) -> None:
    # A small model on two cores can take minutes.
    _learning._SECONDS = 600
    right: Counter[str] = Counter()
    for case in CASES:
        lesson = lesson_of(case, model)
        right[case.kind] += (was_right := is_right(case, lesson) and not lesson.error)
        print(f"{'right' if was_right else 'WRONG'}: {case.text!r}: {str(lesson)!r}", flush=True)
    kinds = Counter(case.kind for case in CASES)
    table(["Message", "Right"], ([kind, f"{right[kind]} of {count}"] for kind, count in kinds.items()))


if __name__ == "__main__":
    one_person()
    if name := os.environ.get("BENCH_MODEL"):
        a_real_learner(name)
