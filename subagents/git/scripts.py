"""Finding the static scripts."""

from functools import cache
from pathlib import Path


@cache
def script(name: str) -> str:
    """The path of a script: beside the package in a checkout, inside it in a wheel."""
    package = Path(__file__).resolve().parent.parent
    shipped = package / "scripts" / name
    return str(shipped if shipped.exists() else package.parent / "scripts" / name)
