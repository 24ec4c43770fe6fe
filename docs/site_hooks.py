"""MkDocs hooks: the README becomes the site's front page, and each source file that a page links to becomes a page.

The Markdown can then keep plain relative links, which also work in a clone.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
LINK = re.compile(r"(?<=\]\()[^)#:\s]+(?=[)#])")


def on_files(files, config):
    files.append(File.generated(config, "index.md", content=(ROOT / "README.md").read_text("utf-8")))
    linked = {
        _in_repository(file.src_uri, link)
        for file in files.documentation_pages()
        for link in LINK.findall(file.content_string)
    }
    for path in sorted(linked):
        if _on_site(path).startswith("source/") and (ROOT / path).is_file():
            code = (ROOT / path).read_text("utf-8")
            page = f"---\nsearch: {{exclude: true}}\n---\n# `{path}`\n\n`````{Path(path).suffix[1:]}\n{code}`````\n"
            files.append(File.generated(config, _on_site(path), content=page))


def on_page_markdown(markdown, page, **_):
    uri = page.file.src_uri
    if uri.startswith("source/"):
        return markdown
    folder = posixpath.dirname(uri) or "."
    return LINK.sub(lambda link: posixpath.relpath(_on_site(_in_repository(uri, link[0])), folder), markdown)


def _in_repository(page, link):
    folder = "" if page == "index.md" else posixpath.dirname(f"docs/{page}")
    return posixpath.normpath(posixpath.join(folder, link))


def _on_site(path):
    if path == "README.md":
        return "index.md"
    return path.removeprefix("docs/") if path.startswith("docs/") else f"source/{path}.md"
