"""A test that is moved or renamed must not drop out of the pass on Postgres unnoticed."""

import re
from pathlib import Path

from tests.support.postgres_pass import PATHS_ON_POSTGRES, TESTS_ON_POSTGRES

PROJECT = Path(__file__).parent.parent


def test_every_listed_path_exists():
    assert [path for path in PATHS_ON_POSTGRES if not (PROJECT / path).exists()] == []


def test_every_listed_test_exists():
    names = set()
    for file in PROJECT.glob("tests/**/test_*.py"):
        names.update(re.findall(r"def (test_\w+)", file.read_text()))

    assert [name for name in TESTS_ON_POSTGRES if name not in names] == []
