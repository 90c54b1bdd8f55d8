import json
import subprocess
import sys

import pytest

from tests.support.limits import COSTLY, LIMITS, OK
from tests.support.platform import ROOT


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
@pytest.mark.any_database
def test_each_limit_is_met_and_refused_by_name_within_a_cap_on_memory_and_time(platform):
    command = [sys.executable, "-m", "tests.support.limits"]
    said = json.loads(subprocess.check_output(command, cwd=ROOT, env=platform.env))
    expected = {name: words for name, (_, words) in COSTLY.items()}
    for name, (_, _, words) in LIMITS.items():
        expected |= {f"at {name}": OK, f"past {name}": words}
    assert {name: said[name] for name, words in expected.items() if words not in said[name]} == {}
