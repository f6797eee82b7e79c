"""A thread-safe import for modules that are too slow to load on the event loop."""

import threading
from importlib import import_module

# Two threads that enter a package with circular imports by different modules both fail with
# "partially initialized module".
_ONE_AT_A_TIME = threading.RLock()


def import_heavy(*names: str) -> None:
    """Import slow modules, such as those that need pydantic-ai. Call this in a thread."""
    with _ONE_AT_A_TIME:
        for name in names:
            import_module(name)
