"""Importing this loads all that a bot will need, for a process that forks many bots."""

import gc
from importlib import import_module

from bot.discord.client import find_features
from subagents.preload import preload

find_features()
for _ in preload():
    pass
for name in ("conversations.turn", "pipelines.runs.hosting"):
    import_module(f"subagents.{name}")
gc.freeze()
