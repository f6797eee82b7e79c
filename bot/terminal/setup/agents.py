"""The step of `gofer init` that offers the coding agents on this machine."""

from contextlib import suppress
from dataclasses import replace

from bot.terminal.console.output import print_note
from bot.terminal.console.questions import NoAnswer, ask_yes_or_no
from bot.terminal.console.session import run_with_settings
from bot.terminal.render.doctor import render_checks
from subagents.agents.outside.adapters import Adapter, adapter_for, installed_adapters
from subagents.base.errors import GoferError
from subagents.doctor import check_agents
from subagents.settings import load_settings
from subagents.settings.agents import AgentSettings
from subagents.settings.saving import save_agent
from subagents.settings.values import CommandLine

_STEP = """
Your own coding agents
  Gofer can hand work to these, in its sandbox and within its budgets."""


def set_up_agents() -> None:
    """Offer each well-known agent that is installed and has no table yet."""
    agents = load_settings().agents
    known = [adapter_for(agent.command) for agent in agents.values()]
    taken_names = [name.lower() for name in agents]
    offers = [
        adapter
        for adapter in installed_adapters()
        if adapter not in known and adapter.name not in taken_names
    ]
    if offers:
        print_note(_STEP)
    # A program that pipes in answers may have none for this step.
    with suppress(NoAnswer):
        for adapter in offers:
            if ask_yes_or_no(f"Try {adapter.title}, and save it as @{adapter.name}?"):
                _try_and_save(adapter)


def _try_and_save(adapter: Adapter) -> None:
    settings = load_settings()
    command = CommandLine((adapter.programs[0], *adapter.arguments))
    with_agent = replace(settings, agents={adapter.name: AgentSettings(command=command)})
    try:
        [check] = run_with_settings(with_agent, check_agents)
        print_note(render_checks([check]))
        if check.status == "ok" or ask_yes_or_no("Save it all the same?"):
            print_note(f"Saved in {save_agent(settings, adapter.name, command)}.")
    except NoAnswer:
        raise
    except GoferError as error:
        print_note(f"Not saved. {error}")
