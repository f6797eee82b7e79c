"""The git configuration that confined commands get in place of the operator's."""

from pathlib import Path

from subagents.git import lfs
from subagents.git.command import run_git
from subagents.git.environment import git_environment

# A command's user can differ from the files' owner, which git would otherwise take for a danger.
_TRUST_EVERY_FOLDER = "[safe]\ndirectory = *\n"
# `git config` exits with 1 if nothing matches, and with 128 if it cannot read the configuration.
_NOTHING_TO_COPY = (1, 128)


async def git_configuration(timeout: float) -> str:
    """Return a configuration with the operator's name and address, and the names of their filters.

    The filters' programs stay outside, since they may hold a key.
    """
    wanted = r"^(user\.(name|email)|filter\..+\.(clean|process))$"
    command = ("config", "--includes", "-z", "--get-regexp", wanted)
    output = await run_git(
        command, cwd=Path("/"), env=git_environment(), timeout=timeout, ok=(0, *_NOTHING_TO_COPY)
    )
    sections = [_TRUST_EVERY_FOLDER]
    for entry in output.text.split("\0")[:-1]:
        key, _, value = entry.partition("\n")
        sections.append(_config_for(key, value))
    return "".join(sections)


def _config_for(key: str, value: str) -> str:
    """Return the section that stands in the sandbox for one of the operator's git settings.

    `key` is `user.name`, `user.email` or a filter's. Every filter but Git LFS is made to fail.
    """
    section, _, rest = key.partition(".")
    if section == "user":
        return f'[user]\n{rest} = "{_escaped(value)}"\n'
    name = rest.rpartition(".")[0]
    # Unless a filter is required, git ignores its failure and would store a secret unencrypted.
    required = f'[filter "{_escaped(name)}"]\nrequired = true\n'
    if name == lfs.FILTER:
        return f"{required}process = git-lfs filter-process\n[lfs]\nskipdownloaderrors = true\n"
    refusal = "echo 'This filter cannot run in the sandbox. Leave that file to a person.' >&2"
    return f"{required}clean = {refusal} && false\n"


def _escaped(value: str) -> str:
    """Return `value` as it may stand between double quotes in a git configuration."""
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ")
