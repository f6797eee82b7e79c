"""`gofer share` as text: the warning, what would leave, and what did."""

from subagents.base.text import count, one_line
from subagents.team.sharing.packing import SnapshotPack
from subagents.team.sharing.push_target import PushTarget


def render_warning(destination: PushTarget) -> str:
    return (
        f"This pushes your unpushed commits and uncommitted changes to {destination.label}.\n"
        "Anyone who can read that remote can read the snapshot.\n"
        "A forge may keep deleted objects, so --stop cannot take back what was sent."
    )


def render_manifest(parcel: SnapshotPack, destination: PushTarget) -> str:
    lines = [
        f"Would push {_place(parcel)} to {destination.label} as {destination.ref}",
        *(f"  commit   {subject}" for subject in parcel.commits),
        *(f"  file     {path}" for path in parcel.files),
        *(f"  deleted  {path}" for path in parcel.deleted),
    ]
    if len(lines) == 1:
        lines.append("  no changes: only your name and the branch's")
    return "\n".join(map(one_line, [*lines, *_staying(parcel)]))


def render_receipt(parcel: SnapshotPack, destination: PushTarget) -> str:
    changes = count(len(parcel.files) + len(parcel.deleted), "changed file")
    commits = f", {count(len(parcel.commits), 'unpushed commit')}" if parcel.commits else ""
    lines = [
        f"Shared {_place(parcel)} ({changes}{commits}) on {destination.label} as {destination.ref}",
        *_staying(parcel),
    ]
    return "\n".join(map(one_line, lines))


def _place(parcel: SnapshotPack) -> str:
    return parcel.branch or "a detached HEAD"


def _staying(parcel: SnapshotPack) -> list[str]:
    lines = [f"Left out: {path} ({reason})" for path, reason in parcel.left_out.items()]
    if parcel.withheld_commits:
        lines.append(
            f"Not sent: {count(parcel.withheld_commits, 'unpushed commit')}, for a file left out "
            "or a secret in a message. Their other changes go as one commit."
        )
    if parcel.may_run:
        lines.append("The radar may run the tests on it.")
    if parcel.untracked:
        lines.append(f"Not sent: {count(parcel.untracked, 'untracked file')}; see --untracked.")
    return lines
