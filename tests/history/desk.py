"""A newsletter agent whose faults can be switched on and off, for the tests that look back at its runs."""

from collections import Counter
from dataclasses import dataclass, field

from pydantic import BaseModel

from blackboard import Agent, All, Context, Each, Injected, NotPerformed, render
from tests.support import Tip


class Topic(BaseModel):
    links: list[str] = ["a", "b", "c"]


class Link(BaseModel):
    url: str


class Page(BaseModel):
    text: str


class Draft(BaseModel):
    text: str


class Sent(BaseModel):
    text: str


class Filed(BaseModel):
    text: str


@dataclass
class World:
    broken: set = field(default_factory=set)
    calls: Counter = field(default_factory=Counter)

    def __call__(self, what, error=KeyError):
        self.calls[what] += 1
        if what in self.broken:
            raise error(what)


def newsletter(ask="Write about", **fetching):
    agent = Agent("newsletter", strict=True)

    @agent.action
    def search(topic: Topic, world: Injected[World]) -> list[Link]:
        world("search")
        return [Link(url=url) for url in topic.links]

    @agent.action(**fetching)
    def fetch(link: Each[Link], world: Injected[World]) -> Page:
        world(link.url)
        return Page(text=link.url.upper())

    @agent.action
    def write(pages: All[Page], tips: list[Tip], ctx: Context, world: Injected[World]) -> Draft:
        world("write")
        return Draft(text=ctx.llm.text(f"{ask}\n{[page.text for page in pages]}\n{render(tips)}"))

    @agent.action(effect=True, confirm="lead")
    def send(draft: Draft, world: Injected[World]) -> Sent:
        world("send", NotPerformed)
        return Sent(text=draft.text)

    @agent.goal
    def file(sent: Sent, world: Injected[World]) -> Filed:
        world("file")
        return Filed(text=sent.text)

    return agent
