"""The comments on GitLab's issues and merge requests, which it calls notes."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from subagents.forges.client import Json, parse_time, unless_refused
from subagents.forges.facts import Comment, ForgeError, Issue, LineComment, ReviewThread
from subagents.forges.gitlab.diffs import FilePatch, read_diffs
from subagents.forges.gitlab.project import Project, username_of
from subagents.forges.gitlab.quick_actions import as_plain_text, as_written

_IS_PULL = {"MergeRequest": True, "Issue": False}


class ProjectNotes:
    """Reads and writes one project's notes."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._client = project.client
        # The diffs that have been read, by their two commits.
        self._diffs: dict[tuple[str, str], dict[str, FilePatch]] = {}

    async def of(self, issue: Issue) -> list[Comment]:
        """Return what people wrote on an issue or a merge request, oldest first."""
        discussions = await self._discussions(issue.number, is_pull=issue.is_pull)
        head = None
        comments = []
        for notes in discussions.values():
            thread = None
            if notes[0].get("position"):
                head = head or (await self._project.merge_request(issue.number))["sha"]
                thread = await self._thread_of(notes[0], head)
            public = filter(_is_public, notes)
            comments += [replace(_read_note(note, issue.url), thread=thread) for note in public]
        return sorted(comments, key=lambda comment: (comment.at, comment.id))

    async def recent(self, since: datetime) -> list[tuple[int, Comment]]:
        """Return the plain notes written since a time, with the numbers of what they are on."""

        def read(event: Json) -> tuple[int, Comment] | None:
            note = event.get("note") or {}
            is_pull = _IS_PULL.get(note.get("noteable_type", ""))
            if is_pull is None or note.get("position") or not _is_public(note):
                return None
            number = int(note["noteable_iid"])
            return number, _read_note(note, self._project.page_of(number, is_pull=is_pull))

        # GitLab takes only a day, and lists the events from the next one on, in a zone of its own.
        day = (since.astimezone(UTC) - timedelta(days=2)).date()
        path = f"{self._project.path}/events?action=commented&after={day}"
        listed = await self._client.get_all(path, read)
        notes = [(number, note) for number, note in filter(None, listed) if note.at >= since]
        issues = {number for number, note in notes if not note.is_on_pull}
        hidden = {number for number in issues if not await self._is_open_to_all(number)}
        return [(number, note) for number, note in notes if note.is_on_pull or number not in hidden]

    async def post(self, number: int, body: str, *, is_pull: bool) -> str:
        path = f"{self._project.path_of(number, is_pull=is_pull)}/notes"
        return await self._create(path, self._project.page_of(number, is_pull=is_pull), body)

    async def edit(self, issue: Issue, note_id: int, body: str) -> None:
        path = f"{self._project.path_of(issue.number, is_pull=issue.is_pull)}/notes/{note_id}"
        await self._client.change(path, {"body": as_plain_text(body)})

    async def reply(self, number: int, thread: ReviewThread, body: str) -> str:
        for discussion_id, notes in (await self._discussions(number, is_pull=True)).items():
            if notes[0]["id"] == thread.id:
                path = f"{self._project.path_of(number)}/discussions/{discussion_id}/notes"
                return await self._create(path, self._project.page_of(number), body)
        raise ForgeError(f"That thread of !{number} has been deleted. Post a plain comment.", 404)

    async def post_on_lines(self, number: int, sha: str, comments: Sequence[LineComment]) -> None:
        """Start a thread for each comment, whose line is counted in the commit `sha`."""
        commits = (await self._project.merge_request(number)).get("diff_refs") or {}
        if commits.get("head_sha") != sha:
            raise ForgeError(f"GitLab is still taking in a push to !{number}. Try again.")
        diffs = await self._diffs_between(commits["base_sha"], sha)
        for comment in comments:
            diff = diffs.get(comment.path) or FilePatch(comment.path, [])
            position = {name: commits[name] for name in ("base_sha", "start_sha", "head_sha")}
            position |= {
                "position_type": "text",
                "old_path": diff.old_path,
                "new_path": comment.path,
                "new_line": comment.line,
            }
            old_line = diff.old_line_of(comment.line)
            if old_line:
                position["old_line"] = old_line
            fields = {"body": as_plain_text(comment.body), "position": position}
            await self._client.submit(f"{self._project.path_of(number)}/discussions", fields)

    async def _is_open_to_all(self, issue: int) -> bool:
        """Return False for a confidential issue, which its notes do not tell."""
        path = self._project.path_of(issue, is_pull=False)
        reading = self._client.get_one(path, lambda reply: not reply["confidential"])
        return bool(await unless_refused(reading))

    async def _create(self, path: str, page: str, body: str) -> str:
        fields = {"body": as_plain_text(body)}
        return await self._client.create(path, fields, lambda note: _read_note(note, page).url)

    async def _discussions(self, number: int, *, is_pull: bool) -> dict[str, list[Json]]:
        """Return the notes of each discussion, by its id. A plain note is a discussion of one."""
        path = f"{self._project.path_of(number, is_pull=is_pull)}/discussions"
        listed = await self._client.get_all(path, lambda each: (each["id"], each["notes"]))
        return {discussion_id: notes for discussion_id, notes in listed if notes}

    async def _thread_of(self, first_note: Json, head: str) -> ReviewThread:
        """Return the place of a note on the diff. `head` is the merge request's last commit."""
        position = first_note["position"]
        path = position["new_path"] or position["old_path"]
        line = position.get("new_line") or position.get("old_line")
        is_on_old_side = bool(line) and not position.get("new_line")
        hunk = ""
        if line:
            # A commit that was pushed over may be gone.
            reading = self._diffs_between(position["base_sha"], position["head_sha"])
            diff = (await unless_refused(reading) or {}).get(path)
            hunk = diff.hunk_ending_at(line, is_on_old_side=is_on_old_side) if diff else ""
        return ReviewThread(
            id=int(first_note["id"]),
            path=path,
            line=line,
            is_on_old_side=is_on_old_side,
            # GitLab moves a note along with each push, until one changes its line.
            is_outdated=position["head_sha"] != head,
            hunk=hunk,
        )

    async def _diffs_between(self, base: str, head: str) -> dict[str, FilePatch]:
        if (base, head) not in self._diffs:
            self._diffs[base, head] = await read_diffs(self._project, base, head)
        return self._diffs[base, head]


def _is_public(note: Json) -> bool:
    """Return whether a person wrote the note, for all who can see its page."""
    return not (note["system"] or note.get("internal") or note.get("confidential"))


def _read_note(note: Json, page: str) -> Comment:
    return Comment(
        id=int(note["id"]),
        url=f"{page}#note_{note['id']}",
        author=username_of(note["author"]),
        body=as_written(note["body"]),
        at=parse_time(note["created_at"]),
    )
