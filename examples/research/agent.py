"""Answer a question from a folder of documents, in the team's remembered style, through a critique loop."""

from pathlib import Path

from pydantic import BaseModel, DirectoryPath

from blackboard import Agent, All, Context, Each, File, Remembered, render


class Question(BaseModel):
    text: str
    folder: DirectoryPath


class Document(BaseModel):
    name: str
    text: str


class Reading(BaseModel):
    relevant: bool
    finding: str


class Note(BaseModel):
    source: str
    finding: str


class Draft(BaseModel):
    text: str


class Critique(BaseModel):
    problem: str


class Answer(BaseModel):
    text: str
    sources: list[str]


class RememberedStyle(Remembered):
    """How the team likes its writing."""


agent = Agent("research", description="Answers a question from a folder of documents.", strict=True)


@agent.action
def list_documents(question: Question) -> list[Document]:
    files = sorted(file for file in Path(question.folder).iterdir() if file.suffix in (".md", ".txt"))
    return [Document(name=file.name, text=File(file).text) for file in files if file.stat().st_size]


@agent.action(retry=2)
async def take_note(document: Each[Document], question: Question, ctx: Context) -> Note | None:
    prompt = f"Question: {question.text}\nDocument: {document.text}"
    reading = await ctx.llm.acreate(
        Reading, prompt, system="Say what the document finds, if it bears on the question.", role="cheap"
    )
    return Note(source=document.name, finding=reading.finding) if reading.relevant else None


def critic(draft: Draft, notes: All[Note]) -> Critique | None:
    uncited = [note.source for note in notes if f"[{note.source}]" not in draft.text]
    return Critique(problem=f"Cite {', '.join(uncited)}, each in square brackets.") if uncited else None


# Style is advice, so no condition may look at the draft. refine= keeps the loop inside one step instead.
@agent.action(refine=critic, max_rounds=3)
def write(
    question: Question,
    notes: All[Note],
    style: list[RememberedStyle],
    ctx: Context,
    last: Draft | None = None,
    critique: Critique | None = None,
) -> Draft:
    findings = "\n".join(f"[{note.source}] {note.finding}" for note in notes)
    revise = f"\nYour last draft: {last.text}\nFix this: {critique.problem}" if last and critique else ""
    prompt = f"{render(style)}\nQuestion: {question.text}\nNotes:\n{findings}{revise}"
    return Draft(text=ctx.llm.text(prompt, system="Answer briefly from the notes, citing each.", role="best"))


@agent.goal
def answer(draft: Draft, notes: All[Note]) -> Answer:
    """Answer a question, with sources."""
    return Answer(text=draft.text, sources=[note.source for note in notes])
