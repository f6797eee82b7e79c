"""The remote and the ref that a snapshot goes to."""

import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass, replace

from subagents.base.errors import GitError, UsageError
from subagents.base.process import ProcessOutput
from subagents.git.command import as_lines, remote_reason
from subagents.git.queries import remote_names
from subagents.git.remote import parse_remote
from subagents.git.silence import SilenceLimit
from subagents.git.snapshots import PREFIX, ref_part
from subagents.team.sharing.local_checkout import LocalCheckout

# The remote gets this second name, which has no refspecs. Under its own, git would update
# tracking refs in the repository, to objects that only the scratch folder holds.
_ALIAS = "gofer-share"
_NETWORK_SECONDS = 300


@dataclass(frozen=True)
class PushTarget:
    """The ref on a remote that holds one person's snapshot from one machine."""

    remote: str
    ref: str
    url: str
    local: LocalCheckout

    @property
    def label(self) -> str:
        """The remote's name and address, without any credential."""
        forge = parse_remote(self.url)
        return f"{self.remote} ({forge.host}/{forge.path})" if forge else self.remote

    async def pushed_tips(self) -> list[str]:
        """Ask the remote where its branches are now, and return the commits that are known here.

        Tracking refs could be out of date: a commit that was taken off the remote for the
        secret in it would pass for public, and be pushed again.
        """
        listing = await self._git_online("ls-remote", "--heads", _ALIAS)
        tips = {ref: sha for sha, ref in map(str.split, listing.text.splitlines())}
        as_named_on_remote = "--format=refs/heads/%(refname:lstrip=3)"
        tracked = await self.local.git("for-each-ref", as_named_on_remote, "refs/remotes/")
        known = await self._known_commits(set(tips.values()))
        # A tracked branch whose tip is not here is fetched, to learn which commits it makes public.
        moved = [ref for ref in tracked.text.splitlines() if ref in tips and tips[ref] not in known]
        if moved:
            options = (
                "--progress",
                "--no-tags",
                "--no-write-fetch-head",
                "--no-recurse-submodules",
                "--no-prune",
            )
            await self._git_online("fetch", *options, "--stdin", _ALIAS, stdin=as_lines(moved))
            known = await self._known_commits(set(tips.values()))
        return sorted(known)

    async def push(self, sha: str, lfs_objects: Sequence[str]) -> None:
        """Replace the snapshot on the remote with `sha`, after uploading its Git LFS content."""
        if lfs_objects:
            await self._git_online("lfs", "push", "--object-id", self.remote, *lfs_objects)
        await self._push(f"+{sha}:{self.ref}")

    async def delete(self) -> bool:
        """Delete the snapshot on the remote, and return whether there was one."""
        listing = await self._git_online("ls-remote", _ALIAS, self.ref)
        if not listing.stdout:
            return False
        await self._push(f":{self.ref}")
        return True

    async def _push(self, refspec: str) -> None:
        """Push one refspec and nothing else, running no hook. Raise GitError if it is refused."""
        options = ("--no-verify", "--no-follow-tags", "--recurse-submodules=no", "--no-signed")
        command = ("push", "--porcelain", "--progress", *options, _ALIAS, refspec)
        output = await self._git_online(*command, ok=(0, 1))
        if output.code:
            # The line of a rejected ref starts with "!", and ends with the reason in brackets.
            refusal = re.search(r"^!.*\((.*)\)$", output.text, re.MULTILINE)
            reason = remote_reason(output.stderr) or (refusal[1] if refusal else "no reason")
            raise GitError(
                f"{self.remote} refused the snapshot ({reason}). "
                f"Ask its admin to let you push to {PREFIX}*."
            )

    async def _known_commits(self, shas: set[str]) -> set[str]:
        """Return those of the commits that are on this machine."""
        stdin = as_lines(shas)
        output = await self.local.git(
            "rev-list", "--no-walk", "--ignore-missing", "--stdin", stdin=stdin
        )
        return set(output.text.split())

    async def _git_online(
        self, *arguments: str, stdin: bytes | None = None, ok: tuple[int, ...] = (0,)
    ) -> ProcessOutput:
        """Run a git command that reaches the remote, with a longer time limit."""
        online = replace(
            self.local,
            timeout=max(self.local.timeout, _NETWORK_SECONDS),
            # Only objects that are kept as a pack show their progress.
            config={f"remote.{_ALIAS}.url": self.url, "fetch.unpackLimit": "1"},
        )
        try:
            with SilenceLimit() as silence:
                return await replace(online, silence=silence).git(*arguments, stdin=stdin, ok=ok)
        except GitError as error:
            reason = str(error).replace(self.url, self.remote)
            raise GitError(
                f"Cannot reach {self.label}: {reason.rstrip('.')}. "
                f"Check that `git push {self.remote}` works without asking for a password."
            ) from None


async def find_push_target(
    local: LocalCheckout, remote: str | None, machine: str | None
) -> PushTarget:
    """Return where this person's snapshot goes: a ref named for their email and machine.

    `remote` defaults to the only remote or else `origin`, and `machine` to the host's name.
    """
    if not await local.setting("user.email"):
        raise UsageError(
            "Git does not know who you are. Set user.name and user.email with git config."
        )
    identity = (await local.git("var", "GIT_AUTHOR_IDENT")).text
    email = identity.partition("<")[2].partition(">")[0]
    machine = machine or socket.gethostname().partition(".")[0]
    remote = await _choose_remote(local, remote)
    url = (await local.git("remote", "get-url", "--push", "--", remote)).text
    return PushTarget(remote, f"{PREFIX}{ref_part(email)}/{ref_part(machine)}", url, local)


async def _choose_remote(local: LocalCheckout, wanted: str | None) -> str:
    """Return the `wanted` remote, else the only one, else `origin`, or raise UsageError."""
    remotes = await remote_names(local.git)
    if not remotes:
        raise UsageError("This repository has no remote to share through. Add one: git remote add.")
    # The default ignores the current branch, so that --stop finds the snapshot from any branch.
    default = remotes[0] if len(remotes) == 1 else "origin"
    name = wanted or default
    if name not in remotes:
        raise UsageError(
            f"This repository has no remote called {name}. "
            f"Use --remote to choose one of its remotes: {', '.join(remotes)}."
        )
    return name
