"""The environment in which git reads without locking, prompting or running anything."""

import os
from collections.abc import Mapping

# With these variables, git reads neither the operator's configuration file nor the system's.
NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

# These variables hold the operator's choice of git and of its configuration, and never a token.
_INHERITED = (
    "PATH",
    "HOME",
    "TMPDIR",
    "XDG_CONFIG_HOME",
    "SUDO_UID",
    "GIT_EXEC_PATH",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
)
_VARIABLES = {
    "LC_ALL": "C",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_PAGER": "cat",
    # With no protocol allowed, a partial clone cannot fetch what it lacks.
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_NO_LAZY_FETCH": "1",
}
_CONFIG = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "core.quotePath": "false",
    "color.ui": "never",
    "diff.autoRefreshIndex": "false",
    "diff.orderFile": os.devnull,
    "log.showSignature": "false",
    "i18n.logOutputEncoding": "UTF-8",
    "gc.auto": "0",
    "maintenance.auto": "false",
}


def git_environment(config: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return the variables for a harmless git, with `config` overriding every config file."""
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    entries = [*_operator_config(), *_CONFIG.items(), *(config or {}).items()]
    # Unlike `-c`, these variables can name a key that holds `=`, and submodules inherit them.
    environment["GIT_CONFIG_COUNT"] = str(len(entries))
    for index, (key, value) in enumerate(entries):
        environment[f"GIT_CONFIG_KEY_{index}"] = key
        environment[f"GIT_CONFIG_VALUE_{index}"] = value
    return environment | _VARIABLES


def _operator_config() -> list[tuple[str, str]]:
    """Return the settings that the operator has given as GIT_CONFIG_KEY_n variables."""
    total = os.environ.get("GIT_CONFIG_COUNT", "")
    if not total.isdecimal():
        return []
    entries = []
    for index in range(int(total)):
        key = os.environ.get(f"GIT_CONFIG_KEY_{index}")
        if key is not None:
            entries.append((key, os.environ.get(f"GIT_CONFIG_VALUE_{index}", "")))
    return entries
