"""Importing the modules that need pydantic-ai, which is too slow for the event loop."""

import threading
from importlib import import_module

# Two threads that enter a package with circular imports by different modules both fail with
# "partially initialized module".
_ONE_AT_A_TIME = threading.RLock()


def import_heavy(*names: str) -> None:
    """Call it in a thread."""
    with _ONE_AT_A_TIME:
        for name in names:
            import_module(name)
