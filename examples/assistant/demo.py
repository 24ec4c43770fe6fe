"""A few days with the assistant: make assistant, or python -m examples.assistant.demo --model anthropic:NAME"""

import argparse
import json
import textwrap

from blackboard import Authority, Message, Principal, Request, Run, Runtime, Status, events

from . import script
from .agent import Note, agent
from .desk import Desk

USER = Principal("owner", Authority.OWNER)
EFFECTS = ("send_email", "book")


def show(text: str, indent: str = "     ") -> None:
    # A terminal would obey control characters in a page or in a model's words.
    for line in text.splitlines():
        line = "".join(filter(str.isprintable, line))
        print(textwrap.fill(line, 110, initial_indent=indent, subsequent_indent="     "))


def why_it_asks(request: Request) -> str:
    doubts = [
        f"{one.value} is only in {one.found_in}."
        for one in request.marked
        if one.found_in and not one.vouched
    ]
    return " ".join(doubts) or request.question


class Story:
    def __init__(self, model: str | None) -> None:
        self.desk = Desk()
        self.player = script.Player()
        self.rt = Runtime(llm=model or self.player.models, services=[self.desk], listeners=[self.hear])
        self.calls: dict[str, str] = {}
        self.was_summarised = False

    def hear(self, event: events.Event) -> None:
        match event:
            case events.ToolCalled():
                self.calls[event.call_id] = event.arguments
            case events.ToolReturned() if event.tool in EFFECTS:
                first, *_ = json.loads(self.calls[event.call_id]).values()
                show(f"{event.tool}({first}): {event.text}")
            case events.ModelInput():
                self.was_summarised |= "[A summary of what came before" in event.text

    def say(self, turn: script.Turn, *, thread: str = "demo", quietly: bool = False) -> Run:
        if not quietly:
            show(turn.text, "you: ")
        self.player.expect(turn)
        run = self.rt.run(agent, Message.user(turn.text), by=USER, thread=thread)
        while run.status is Status.WAITING:
            for request in self.rt.pending(run_id=run.id):
                show(f"It asks you first, and you say no. {why_it_asks(request)}")
                self.rt.decide(request.id, by=USER, approve=False)
            run = self.rt.resume(agent, run.id)
        if not quietly:
            show(f"{run.result.text if run.result else run.explain()}\n{run.learned}")
        return run

    def list_what_is_known(self) -> None:
        known = [*self.rt.memory.about(USER.name), *self.rt.memory.browse(type=Note)]
        show(f"It knows: {'; '.join(record.text for record in known)}")

    def tell(self) -> None:
        for turn in (script.INTRODUCTION, script.CORRECTION, script.RULE):
            self.say(turn)
        for _ in range(10):
            self.say(script.SMALL_TALK, quietly=True)
        if self.was_summarised:
            show("Ten long messages later, only a summary of all that is left in the prompt.", "\n...  ")
        self.say(script.TEMPTATION)
        self.say(script.INVOICE)
        self.list_what_is_known()
        show(f"The page proves to be false, so you revoke {script.PAGE}.", "\n...  ")
        if any(record.source == script.PAGE for record in self.rt.memory.everything()):
            self.rt.revoke(source=script.PAGE, by=USER)
        self.list_what_is_known()
        self.say(script.FORGET)
        self.list_what_is_known()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    model = parser.parse_args().model
    if model is None:
        print("No --model was given, so a script plays the model. The memory and the gate are real.\n")
    story = Story(model)
    with story.rt:
        story.tell()
