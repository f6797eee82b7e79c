"""`gofer share` as text: the warning, what would leave, and what did."""

from subagents.base.text import count, one_line
from subagents.team.sharing.packing import SnapshotPack
from subagents.team.sharing.push_target import PushTarget


def render_warning(destination: PushTarget) -> str:
    """Return the warning that is shown before someone first shares their work."""
    return (
        f"This pushes your unpushed commits and uncommitted changes to {destination.label}.\n"
        "Anyone who can read that remote can read the snapshot.\n"
        "A forge may keep deleted objects, so --stop cannot take back what was sent."
    )


def render_manifest(pack: SnapshotPack, destination: PushTarget) -> str:
    """List the commits and files that sharing would push."""
    lines = [
        f"Would push {_branch_name(pack)} to {destination.label} as {destination.ref}",
        *(f"  commit   {subject}" for subject in pack.commits),
        *(f"  file     {path}" for path in pack.files),
        *(f"  deleted  {path}" for path in pack.deleted),
    ]
    has_only_heading = len(lines) == 1
    if has_only_heading:
        lines.append("  no changes: only your name and the branch's")
    return "\n".join(map(one_line, [*lines, *_caveats(pack)]))


def render_receipt(pack: SnapshotPack, destination: PushTarget) -> str:
    """Say what was shared, and where."""
    changes = count(len(pack.files) + len(pack.deleted), "changed file")
    commits = f", {count(len(pack.commits), 'unpushed commit')}" if pack.commits else ""
    branch = _branch_name(pack)
    lines = [
        f"Shared {branch} ({changes}{commits}) on {destination.label} as {destination.ref}",
        *_caveats(pack),
    ]
    return "\n".join(map(one_line, lines))


def _branch_name(pack: SnapshotPack) -> str:
    return pack.branch or "a detached HEAD"


def _caveats(pack: SnapshotPack) -> list[str]:
    """Return lines on what stays on this machine, and on whether tests may run on the rest."""
    lines = [f"Left out: {path} ({reason})" for path, reason in pack.left_out.items()]
    if pack.withheld_commits:
        lines.append(
            f"Not sent: {count(pack.withheld_commits, 'unpushed commit')}, for a file left out "
            "or a secret in a message. Their other changes go as one commit."
        )
    if pack.may_run:
        lines.append("The radar may run the tests on it.")
    if pack.untracked:
        lines.append(f"Not sent: {count(pack.untracked, 'untracked file')}; see --untracked.")
    return lines
