"""The product's settings, in a throwaway home.

The suite runs on SQLite, or on the PostgreSQL server that AGENTEVAL_TEST_DATABASE_URL names.
"""

import atexit
import os
import shutil
import tempfile

for _name in [name for name in os.environ if name.lstrip("_").startswith("AGENTEVAL_")]:
    if not _name.startswith("AGENTEVAL_TEST_"):
        del os.environ[_name]
os.environ["AGENTEVAL_HOME"] = tempfile.mkdtemp(prefix="agenteval-test-")
os.environ["AGENTEVAL_DATABASE_URL"] = os.environ.get("AGENTEVAL_TEST_DATABASE_URL", "")
atexit.register(shutil.rmtree, os.environ["AGENTEVAL_HOME"], ignore_errors=True)

from agenteval.settings import *  # noqa: E402, F403
from agenteval.settings import DATABASES, HOME  # noqa: E402

# A file or a server of its own, so that child processes and parallel runs can use it.
_sqlite = DATABASES["default"]["ENGINE"].endswith("sqlite3")
DATABASES["default"]["TEST"] = {
    "NAME": str(HOME / "test.sqlite3") if _sqlite else f"test_agenteval_{os.getpid()}"
}
DATABASES["default"]["CONN_MAX_AGE"] = 0
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
