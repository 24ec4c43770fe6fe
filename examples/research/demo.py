"""make research, or python -m examples.research.demo MODEL"""

import sys
from pathlib import Path

from blackboard import Authority, Principal, Run, Runtime
from blackboard.testing import ScriptedModel

from .agent import Question, Reading, RememberedStyle, agent


def script(prompt: str) -> object:
    """Stands in for a model: it forgets to cite until it is told to."""
    if "Document: " in prompt:
        text = prompt.partition("Document: ")[2]
        return Reading(relevant="response time" in text, finding=text.split(". ")[0])
    notes = [line for line in prompt.splitlines() if line.startswith("[")]
    bullet = "- " if "bullet points" in prompt else ""
    return "\n".join(bullet + note for note in notes) if "Fix this" in prompt else "Several things helped."


def story(model: str | None = None) -> Run:
    with Runtime(llm=model or ScriptedModel(respond=script)) as rt:
        said = rt.memory.observe(
            "Use bullet points.", by=Principal("editor", Authority.MEMBER), source="chat"
        )
        rt.memory.remember(RememberedStyle(statement=said.text), evidence=[said])
        run = rt.run(
            agent, Question(text="What made the shop faster?", folder=Path(__file__).with_name("documents"))
        )
    print(f"{run.explain()}\n\n{run.result.text if run.result else ''}")
    return run


if __name__ == "__main__":
    story(*sys.argv[1:2])
