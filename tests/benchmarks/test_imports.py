"""CI runs no benchmark, so this at least notices one that a renaming has broken."""

from importlib import import_module
from pkgutil import walk_packages

from tests import benchmarks


def test_every_benchmark_can_be_imported():
    names = [module.name for module in walk_packages(benchmarks.__path__, "tests.benchmarks.")]

    assert "tests.benchmarks.waits.features" in [import_module(name).__name__ for name in names]
