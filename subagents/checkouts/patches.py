"""Work that was never pushed, as a file that `git apply` takes."""

from pathlib import Path

from subagents.base.errors import CHECK_HOME, GoferError
from subagents.base.process import MAX_OUTPUT_BYTES
from subagents.checkouts.large_files import describe_lack_in_patch, large_files
from subagents.checkouts.topic import TopicWork
from subagents.core.events import FileProduced, Span
from subagents.settings import Settings

# A patch begins with this line if it is not against the commit which its run began with.
BASE_LINE = b"base-commit: "


async def unpushed_patch(
    span: Span, work: TopicWork, tree: str, most: int = MAX_OUTPUT_BYTES
) -> FileProduced:
    """Return the patch of the unpushed work in the snapshot `tree`, of at most `most` bytes.

    The patch is not redacted, and is empty if there is no such work.
    """
    topic = work.topic
    name = work.source.name
    base = work.unpushed_base
    branch = topic.branch if topic.is_pushed else topic.base
    base_label = f"{base[:7]} ({branch})" if branch else base[:7]
    description = f"Changes to {name} at {base_label}. Apply them with git apply."
    # Files in Git LFS are left out: the patch would hold their pointers, and not their content.
    large = await large_files(work.git, base, tree)
    if large:
        description += f" {describe_lack_in_patch(large)}"
    patch = await work.diff(
        base, tree, "--binary", most=most, without=[file.path for file in large]
    )
    if patch and base != work.source.revision:
        patch = BASE_LINE + f"{base}\n\n".encode() + patch
    return FileProduced(span, patch_name(name), description, patch)


def patch_name(repository: str) -> str:
    """Return the file name for a patch of the repository with this name."""
    return f"{repository.replace('/', '-')}.patch"


def save_patch(settings: Settings, run: str, patch: FileProduced) -> Path:
    """Write a run's patch into GOFER_HOME, and return its path."""
    path = settings.home / "patches" / f"{run}-{patch.name}"
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.write_bytes(patch.data)
    except OSError as error:
        raise GoferError(f"Cannot save the patch ({error.strerror}). {CHECK_HOME}") from None
    return path
