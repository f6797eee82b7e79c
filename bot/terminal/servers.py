"""Naming a Discord server on the command line."""

from typing import Annotated

import typer

from subagents.errors import UsageError


def _server_id(value: str | None) -> str | None:
    if value is not None and not (value.isascii() and value.strip().isdigit()):
        raise UsageError("--server takes a Discord id, which is all digits.")
    return value and value.strip()


ServerOption = Annotated[
    str | None,
    typer.Option("--server", metavar="ID", help="Only this Discord server.", callback=_server_id),
]
