"""The commands, a module each: `commit_msg.py` holds the Typer `app` of `gofer commit-msg`.

A module is imported when its command runs, and all are for `gofer --help`: keep imports light.
"""

import os
import re
from importlib import import_module
from typing import cast

import typer
from typer.core import TyperCommand, TyperGroup


def command_names() -> list[str]:
    """Return the commands' names, found from this folder's files without importing them."""
    files = [file for file in os.listdir(__path__[0]) if re.fullmatch(r"[a-z]\w*\.py", file)]
    return sorted(file.removesuffix(".py").replace("_", "-") for file in files)


def load_command(name: str) -> TyperCommand | TyperGroup:
    """Import a command's module, and return the command."""
    module = import_module(f"bot.terminal.commands.{name.replace('-', '_')}")
    command = cast(TyperCommand | TyperGroup, typer.main.get_command(module.app))
    command.name = name
    return command
