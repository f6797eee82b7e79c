"""Signing a commit with an SSH key."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from subagents.base.errors import GoferError
from subagents.git.command import Git
from subagents.git.queries import parent_options

# ssh-keygen would otherwise ask for a passphrase at the terminal, where nobody is waiting.
_NO_QUESTIONS = {"SSH_ASKPASS": "false", "SSH_ASKPASS_REQUIRE": "force"}
_SIGNING_FAILED = 1
_FIXES = {
    "passphrase": "has a passphrase. Make one without, with ssh-keygen -t ed25519 -N ''",
    "UNPROTECTED": "can be read by other users. Run chmod 600 on it",
    "cannot run ssh-keygen": "needs ssh-keygen. Install OpenSSH's client",
}


async def sign_commit(
    git: Git, tree: str, parents: Iterable[str], message: str, env: Mapping[str, str], key: Path
) -> str:
    """Write a commit of `tree` that is signed with `key`, and return its id. No ref moves."""
    options = [f"--gpg-sign={key}", *parent_options(parents)]
    output = await git(
        *("-c", "gpg.format=ssh", "-c", "gpg.ssh.program=ssh-keygen"),
        *("commit-tree", *options, tree),
        stdin=message.encode(),
        env={**env, **_NO_QUESTIONS},
        ok=(0, _SIGNING_FAILED),
    )
    if output.code:
        fixes = (fix for words, fix in _FIXES.items() if words in output.stderr)
        fix = next(fixes, "cannot sign. Give the path of a private SSH key")
        raise GoferError(f"The key in signing_key {fix}.")
    return output.text
