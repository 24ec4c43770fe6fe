"""Cut a long Markdown text into parts that each fit in a prompt. No words are lost, and none are repeated."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

SHORT = 2000
LONGEST = 3000
"""In bytes. A text up to the first is left whole. A section over the second is cut further."""


@dataclass(frozen=True)
class Section:
    text: str
    line: int
    """How many lines come before it."""
    heading: str
    """With those above it, such as "Testing > Fixtures"."""


def sections(text: str) -> list[Section]:
    if len(text.encode()) <= SHORT:
        return [Section(text, 0, "")]
    found: list[Section] = []
    only_headings = False
    for block, is_heading in _blocks(text):
        # A heading stays with what follows it, even if that is another heading.
        if (
            found
            and (only_headings or (not is_heading and len((found[-1].text + block.text).encode()) <= LONGEST))
            and len(found[-1].text.encode()) <= LONGEST
        ):
            found[-1] = Section(found[-1].text + block.text, found[-1].line, block.heading)
            only_headings = only_headings and is_heading
        else:
            found.append(block)
            only_headings = is_heading
    return [Section(one.text.strip("\n"), one.line, one.heading) for one in found if one.text.strip()]


def _blocks(text: str) -> Iterator[tuple[Section, bool]]:
    """Each paragraph, list, table, code block or heading, and whether it is a heading."""
    from markdown_it import MarkdownIt

    lines = [f"{line}\n" for line in text.split("\n")]
    tokens = MarkdownIt().disable("inline").parse(text)
    starts = {token.map[0]: n for n, token in enumerate(tokens) if token.level == 0 and token.map}
    above: dict[str, str] = {}
    for first, end in pairwise(sorted({0, *starts, len(lines)})):
        token = tokens[starts[first]] if first in starts else None
        if is_heading := token is not None and token.type == "heading_open":
            assert token
            above = {tag: words for tag, words in above.items() if tag < token.tag}
            above[token.tag] = " ".join(tokens[starts[first] + 1].content.split())[:200]
        heading = " > ".join(above.values())
        whole = "".join(lines[first:end])
        if len(whole.encode()) <= LONGEST:
            yield Section(whole, first, heading), is_heading
        else:
            for n in range(first, end):
                yield from ((Section(piece, n, heading), False) for piece in _pieces(lines[n]))


def _pieces(line: str) -> Iterator[str]:
    """A line that is too long by itself is cut after a space, if it has one."""
    start = 0
    while start < len(line):
        piece = line[start : start + LONGEST].encode()[:LONGEST].decode(errors="ignore")
        if start + len(piece) < len(line):
            piece = piece[: piece.rfind(" ") + 1] or piece
        yield piece
        start += len(piece)
