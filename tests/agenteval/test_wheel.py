"""The wheel, run from a directory that has its own `tasks.py` and `evals/`."""

import subprocess
import sys
import zipfile

import pytest

from tests.support.platform import ROOT, Platform
from tests.support.servers import openai_server
from tests.support.world import GOOD, spec_data

TRAP = "raise SystemExit('the user\\'s own module was imported')\n"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


class Installed(Platform):
    def command(self, *arguments):
        # Without -P: the working directory comes first on the path.
        return [sys.executable, "-m", "agenteval", *map(str, arguments)]


def test_it_installs_one_package_with_every_file_of_the_source(site):
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["agenteval"]
    places = {"agenteval": "", "templates": "templates"}
    for top in ("agenteval", "audits", "evals", "tasks", "templates"):
        for file in (ROOT / top).rglob("*.*"):
            packed = site / "agenteval" / places.get(top, f"_apps/{top}")
            assert file.suffix == ".pyc" or (packed / file.relative_to(ROOT / top)).exists()


def test_run_and_serve_work_beside_a_users_own_modules(site, tmp_path):
    (tmp_path / "tasks.py").write_text(TRAP)
    (tmp_path / "evals").mkdir()
    (tmp_path / "evals" / "__init__.py").write_text(TRAP)
    with Installed(tmp_path) as platform, openai_server(lambda messages: GOOD) as target:
        platform.env |= {"PYTHONPATH": str(site), "DJANGO_SETTINGS_MODULE": "their.settings"}
        done = platform.run("run", platform.write_spec(spec_data(target.url)))
        assert (done.returncode, done.stderr) == (0, "")
        platform.serve()
        eval_id = platform.evaluate(spec_data(target.url))
        assert platform.report(eval_id)["sessions"]["passed"] == 1
        page = platform.run("report", eval_id, "--format", "html")
        assert "<html" in page.stdout, page.stderr
