import subprocess
import sys
from argparse import Namespace

import pytest

from evals.engine.commands import init
from evals.engine.errors import InvalidInput
from evals.engine.spec.loading import load_spec
from tests.evals.engine.spec.specs import ROOT, parse


def test_the_command_writes_a_spec_that_needs_no_model(tmp_path):
    command = [sys.executable, ROOT / "manage.py", "init"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "agenteval run agenteval.yaml" in done.stdout
    assert list(load_spec(tmp_path / "agenteval.yaml").endpoints) == ["target"]


def test_the_optional_lines_of_the_starter_work_too():
    loaded = parse(init.STARTER.read_text(encoding="utf-8").replace("#: ", ""))
    assert loaded.scenario(2).simulated
    assert [slot.sessions for slot in loaded.slots] == [4, 4, 4]


def test_an_existing_file_is_kept(tmp_path):
    (tmp_path / "agenteval.yaml").write_text("mine")
    with pytest.raises(InvalidInput, match=r"agenteval\.yaml: already exists"):
        init.run(Namespace(path=tmp_path))
    assert (tmp_path / "agenteval.yaml").read_text() == "mine"


def test_missing_folders_are_made(tmp_path):
    assert init.run(Namespace(path=tmp_path / "specs/bot.yaml")) == 0
    assert load_spec(tmp_path / "specs/bot.yaml").name == "My agent"


@pytest.mark.parametrize(("name", "words"), [("a.json", "is YAML"), ("file/a.yaml", "be written")])
def test_a_path_that_will_not_do_is_refused(tmp_path, name, words):
    (tmp_path / "file").touch()
    with pytest.raises(InvalidInput, match=words):
        init.run(Namespace(path=tmp_path / name))
