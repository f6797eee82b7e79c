"""The remote and the ref that a snapshot goes to."""

import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass, replace

from subagents.base.errors import GitError, UsageError
from subagents.base.process import Output
from subagents.git.command import as_lines, remote_reason
from subagents.git.queries import remote_names
from subagents.git.remote import parse_remote
from subagents.git.snapshots import PREFIX, ref_part
from subagents.team.sharing.local_checkout import LocalCheckout

# The remote under a second name with no refspecs. Under its own, git would update
# tracking refs in the repository, to objects that only the scratch folder holds.
_ALIAS = "gofer-share"
_NETWORK_SECONDS = 300


@dataclass(frozen=True)
class PushTarget:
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
        """Where the remote's branches are now.

        Tracking refs could be out of date: a commit that was taken off the remote for the
        secret in it would pass for public, and be pushed again.
        """
        listing = await self._git("ls-remote", "--heads", _ALIAS)
        tips = {ref: sha for sha, ref in map(str.split, listing.text.splitlines())}
        tracking = await self.local.git(
            "for-each-ref", "--format=refs/heads/%(refname:lstrip=3)", "refs/remotes/"
        )
        known = await self._present(set(tips.values()))
        moved = [
            ref for ref in tracking.text.splitlines() if ref in tips and tips[ref] not in known
        ]
        if moved:
            quietly = (
                "--no-tags",
                "--no-write-fetch-head",
                "--no-recurse-submodules",
                "--no-prune",
            )
            await self._git("fetch", *quietly, "--stdin", _ALIAS, stdin=as_lines(moved))
            known = await self._present(set(tips.values()))
        return sorted(known)

    async def push(self, sha: str, lfs_objects: Sequence[str]) -> None:
        if lfs_objects:
            await self._git("lfs", "push", "--object-id", self.remote, *lfs_objects)
        await self._push(f"+{sha}:{self.ref}")

    async def delete(self) -> bool:
        """Whether there was a snapshot to delete."""
        exists = bool((await self._git("ls-remote", _ALIAS, self.ref)).stdout)
        if exists:
            await self._push(f":{self.ref}")
        return exists

    async def _push(self, refspec: str) -> None:
        alone = ("--no-verify", "--no-follow-tags", "--recurse-submodules=no", "--no-signed")
        output = await self._git("push", "--porcelain", *alone, _ALIAS, refspec, ok=(0, 1))
        if output.code:
            refusal = re.search(r"^!.*\((.*)\)$", output.text, re.MULTILINE)
            reason = remote_reason(output.stderr) or (refusal[1] if refusal else "no reason")
            raise GitError(
                f"{self.remote} refused the snapshot ({reason}). "
                f"Ask its admin to let you push to {PREFIX}*."
            )

    async def _present(self, shas: set[str]) -> set[str]:
        stdin = as_lines(shas)
        output = await self.local.git(
            "rev-list", "--no-walk", "--ignore-missing", "--stdin", stdin=stdin
        )
        return set(output.text.split())

    async def _git(
        self, *arguments: str, stdin: bytes | None = None, ok: tuple[int, ...] = (0,)
    ) -> Output:
        online = replace(
            self.local,
            timeout=max(self.local.timeout, _NETWORK_SECONDS),
            config={f"remote.{_ALIAS}.url": self.url},
        )
        try:
            return await online.git(*arguments, stdin=stdin, ok=ok)
        except GitError as error:
            reason = str(error).replace(self.url, self.remote)
            raise GitError(
                f"Cannot reach {self.label}: {reason.rstrip('.')}. "
                f"Check that `git push {self.remote}` works without asking for a password."
            ) from None


async def find_destination(
    local: LocalCheckout, remote: str | None, machine: str | None
) -> PushTarget:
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
    remotes = await remote_names(local.git)
    if not remotes:
        raise UsageError("This repository has no remote to share through. Add one: git remote add.")
    # Not the branch's own remote: the snapshot would move about, and --stop would miss it.
    name = wanted or (remotes[0] if len(remotes) == 1 else "origin")
    if name not in remotes:
        raise UsageError(f"There is no remote called {name}. Give --remote: {', '.join(remotes)}.")
    return name
