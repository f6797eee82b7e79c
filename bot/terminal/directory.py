"""The commands by name. A command's module is loaded only when it is asked for."""

import os
from importlib import import_module
from typing import cast

import typer
from typer.core import TyperCommand, TyperGroup


def command_names() -> list[str]:
    files = os.listdir(os.path.join(os.path.dirname(__file__), "commands"))
    modules = (file[:-3] for file in files if file.endswith(".py") and file[0].islower())
    return sorted(module.replace("_", "-") for module in modules)


def load_command(name: str) -> TyperCommand | TyperGroup:
    module = import_module(f"bot.terminal.commands.{name.replace('-', '_')}")
    command = cast(TyperCommand | TyperGroup, typer.main.get_command(module.app))
    command.name = name
    return command
