import re
import shlex
import subprocess
import sys

import pytest

from blackboard import InputError
from blackboard.cli._new import new
from blackboard.hosting._agents import load_agent


def python(folder, *arguments):
    return subprocess.run([sys.executable, "-m", *arguments], cwd=folder, capture_output=True, text=True)


@pytest.mark.slow
def test_a_new_project_passes_its_tests_and_its_readme_works(tmp_path):
    assert python(tmp_path, "blackboard", "new", "my claims").returncode == 0
    folder = tmp_path / "my claims"
    assert "3 passed" in python(folder, "pytest", "-q", "-W", "error").stdout
    codes, output = [], ""
    for line in re.findall(r"^blackboard .*", (folder / "README.md").read_text(), re.MULTILINE):
        for word, prefix in (("REQUEST", "req"), ("RUN", "run")):
            if word in line:
                line = line.replace(word, re.findall(prefix + r"_[0-9a-f]{16}", output)[-1])
        done = python(folder, *shlex.split(line))
        codes.append(done.returncode)
        output += done.stdout + done.stderr
    assert codes == [0, 0, 3, 0, 0, 0] and "Paid 1800 cents" in output


def test_a_name_stays_text_in_the_code(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    new(str(folder := tmp_path / 'é"s {x}'))
    agent = load_agent(str((folder / "agent.py").rename(folder / "newly_written.py"))).agent
    agent.check()
    assert agent.name == folder.name


@pytest.mark.parametrize("name", [".", "agent.py", "agent.py/inside"])
def test_nothing_is_overwritten(tmp_path, name):
    (tmp_path / "agent.py").write_text("mine")
    with pytest.raises(InputError, match="Choose another"):
        new(str(tmp_path / name))
    assert [one.read_text() for one in tmp_path.iterdir()] == ["mine"]


@pytest.mark.slow
def test_a_new_chat_passes_its_tests_and_its_check(tmp_path):
    assert python(tmp_path, "blackboard", "new", "helper", "--chat").returncode == 0
    assert python(tmp_path / "helper", "pytest", "-q", "-W", "error").returncode == 0
    assert python(tmp_path / "helper", "blackboard", "check", "agent.py").returncode == 0
