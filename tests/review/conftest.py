import json

import pytest

from examples.code_review import cli
from examples.code_review.demo import commit
from examples.code_review.git import git


class Repo:
    def __init__(self, path, capsys):
        self.path, self.capsys = path, capsys

    def start(self, files):
        git(str(self.path), "init", "-q", "-b", "main")
        commit(self.path, files)
        return self

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).unlink() if text is None else (self.path / name).write_text(text)
        return self

    def run(self, *arguments):
        self.code = cli.main(["--repo", str(self.path), *arguments])
        return "".join(self.capsys.readouterr())

    def report(self, *arguments):
        return json.loads(self.run("--format", "json", *arguments))

    def found(self, *arguments):
        return [(one["path"], one["line"], one["rule"]) for one in self.report(*arguments)["findings"]]


@pytest.fixture
def repo(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("GITHUB_BASE_REF", raising=False)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "repo").mkdir()
    return Repo(tmp_path / "repo", capsys)
