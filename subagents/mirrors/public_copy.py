"""The copies of submodules' repositories, in `GOFER_HOME/submodules`.

They are fetched without any credential. So they hold only what anyone may read, and all callers
share them.
"""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from subagents.git.checkout import Checkout
from subagents.mirrors.address import Address
from subagents.mirrors.mirror import RemoteCopy
from subagents.mirrors.state import FetchState
from subagents.mirrors.transfer import Transfer
from subagents.settings import Settings


@dataclass(frozen=True, kw_only=True)
class PublicCopy(RemoteCopy, Checkout):
    """A bare copy of a repository that is readable without signing in."""

    def transfer(self) -> Transfer:
        return replace(super().transfer(), signed_in=False)

    async def update(self) -> FetchState:
        return await self.transfer().update()


def open_public_copy(address: Address, settings: Settings) -> PublicCopy:
    """Return the copy of the repository at `address`. Its folder is empty until it is fetched."""
    copy_id = hashlib.sha256(address.identity.encode()).hexdigest()[:16]
    folder = public_copies_folder(settings) / f"{copy_id}.git"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    folder.touch()  # A copy expires some days after its last use.
    return PublicCopy(
        name=address.source,
        path=folder,
        timeout=settings.git_timeout,
        scratch=folder,
        id=copy_id,
        address=address,
        settings=settings,
    )


def public_copies_folder(settings: Settings) -> Path:
    return settings.home / "submodules"
