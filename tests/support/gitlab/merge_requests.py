"""Merge requests: their versions, reviewers, head pipeline and whether they can be merged."""

import re

from tests.support.gitlab.approvals import approvals_left
from tests.support.gitlab.notes import Issuable
from tests.support.gitlab.people import DEVELOPER, REPORTER, USER_IDS, user_json, users_json
from tests.support.gitlab.positions import moved_position
from tests.support.gitlab.records import now
from tests.support.gitlab.repository import changed_files

# "WIP:" marks no draft.
_DRAFT_PREFIX = re.compile(r"^((\[draft\]|\(draft\)|draft:)\s*)+", re.IGNORECASE)
_MAX_COUNTED_FILES = 1000


class MergeRequest(Issuable):
    def __init__(self, project, iid, author, title, source_branch, target_branch, source_project):
        super().__init__(project, iid, author, title)
        self.source_branch = source_branch
        self.target_branch = target_branch
        self.source_project = source_project
        # The `diff_refs` after each push, oldest first.
        self.versions = []
        # The state of each reviewer's review, and when each was first asked.
        self.reviewers = {}
        self.asked_at = {}
        self.approved_by = []
        self.changes_requested_by = set()
        self.own_rules = []
        self.merged_at = None
        self.merge_commit_sha = None
        self.squash_commit_sha = None
        # GitLab looks for conflicts in the background. Set this to "unchecked" to see it do so.
        self.conflict_check = "done"
        self._add_version()

    @property
    def url(self):
        return f"{self.project.url}/-/merge_requests/{self.iid}"

    @property
    def sha(self):
        return self.versions[-1]["head_sha"]

    @property
    def is_draft(self):
        return bool(_DRAFT_PREFIX.match(self.title))

    def follow_source_branch(self):
        if self.project.repo.git("rev-parse", f"refs/heads/{self.source_branch}") == self.sha:
            return
        previous_head = self.sha
        self._add_version()
        for note in self.notes:
            if note.position and note.position["head_sha"] == previous_head:
                note.position = moved_position(self.project.repo, note.position, self.versions[-1])
        self.add_system_note(self.author, f"added 1 commit\n\n<ul><li>{self.sha[:8]}</li></ul>")
        if self.project.resets_approvals_on_push and self.project.gitlab.tier == "premium":
            for name in list(self.approved_by):
                self._remove_approval(name)

    def set_reviewers(self, who, names):
        """Replace the reviewers. GitLab drops those that it cannot take, and does not say so."""
        names = [name for name in dict.fromkeys(names) if self.project.role_of(name) >= REPORTER]
        if self.project.gitlab.tier != "premium":
            names = names[:1]
        added = [name for name in names if name not in self.reviewers]
        self.reviewers = {name: self.reviewers.get(name, "unreviewed") for name in names}
        self.updated_at = now()
        for name in added:
            self.asked_at[name] = now()
            self.add_system_note(who, f"requested review from @{name}")

    def request_review(self, who, name):
        """Ask as the page does, where someone who has reviewed can be asked again."""
        if name not in self.reviewers:
            self.set_reviewers(who, [*self.reviewers, name])
            return
        self._remove_approval(name)
        self.reviewers[name] = "unreviewed"
        self.add_system_note(who, f"requested review from @{name}")

    def approve(self, who):
        if who not in self.approved_by:
            self.approved_by.append(who)
        self.changes_requested_by.discard(who)
        self._set_review_state(who, "approved")
        self.add_system_note(who, "approved this merge request")

    def request_changes(self, who):
        self._remove_approval(who)
        self.changes_requested_by.add(who)
        self._set_review_state(who, "requested_changes")
        self.add_system_note(who, "requested changes")

    def finish_review(self, who):
        """A review that only comments leaves an approval as it is."""
        if who not in self.approved_by:
            self._set_review_state(who, "reviewed")
        self.add_system_note(who, "left review comments")

    def mark_ready(self):
        self.title = _DRAFT_PREFIX.sub("", self.title)

    def merge(self, squash=True):
        """A squash is a fast-forward here, which leaves `merge_commit_sha` empty."""
        repo = self.project.repo
        self.mark_ready()
        if squash:
            repo.git("merge", "--squash", self.sha)
            self.squash_commit_sha = repo.commit(self.title)
        else:
            subject = f"Merge branch '{self.source_branch}' into '{self.target_branch}'"
            repo.git("merge", "--no-ff", "-m", f"{subject}\n\n{self.title}", self.sha)
            self.merge_commit_sha = repo.git("rev-parse", "HEAD")
        self.merged_at = now()
        self.set_state("merged")

    def make_merge_ref(self):
        """Return a new commit that merges the head into the target, for a pipeline to test."""
        repo = self.project.repo
        tree = repo.git("merge-tree", self.target_branch, self.sha)
        parents = ("-p", self.target_branch, "-p", self.sha)
        sha = repo.git("commit-tree", tree, *parents, "-m", f"Merge branch '{self.source_branch}'")
        repo.git("update-ref", f"refs/merge-requests/{self.iid}/merge", sha)
        return sha

    def has_commit(self, sha):
        if sha in (self.merge_commit_sha, self.squash_commit_sha):
            return True
        base = self.versions[-1]["base_sha"]
        return sha in self.project.repo.git("rev-list", f"{base}..{self.sha}").split()

    def run_quick_action(self, action):
        may_develop = self.project.role_of(action.who) >= DEVELOPER
        if action.name == "approve" and may_develop and action.who != self.author:
            self.approve(action.who)
        elif action.name == "unapprove":
            self._remove_approval(action.who)
        elif action.name == "merge" and may_develop and self.merge_status() == "mergeable":
            self.merge()
        elif action.name == "ready":
            self.mark_ready()
        elif action.name == "draft" and not self.is_draft:
            self.title = f"Draft: {self.title}"
        elif action.name in ("assign_reviewer", "reviewer", "request_review"):
            for name in re.findall(r"@([\w-]+)", action.argument):
                if name in USER_IDS:
                    self.request_review(action.who, name)
        super().run_quick_action(action)

    def head_pipeline(self):
        """Return the pipeline that the page shows. After a push it stays until a new one starts.

        A merge request's own pipeline comes before a newer one of its branch.
        """
        everywhere = {*self.project.pipelines, *self.source_project.pipelines}
        ours = [pipeline for pipeline in everywhere if self._is_tested_by(pipeline)]
        for version in reversed(self.versions):
            pipelines = [one for one in ours if one.source_sha == version["head_sha"]]
            if pipelines:
                return max(pipelines, key=lambda one: (one.merge_request is self, one.id))
        return None

    def merge_status(self):
        """Return the first reason against a merge, in the order in which GitLab looks for one."""
        project = self.project
        if self.changes_requested_by and project.gitlab.tier == "premium":
            return "requested_changes"
        if approvals_left(self):
            return "not_approved"
        if self.state != "opened":
            return "not_open"
        if self.is_draft:
            return "draft_status"
        if not self._are_blocking_discussions_resolved():
            return "discussions_not_resolved"
        if self._has_conflicts():
            return "conflict"
        if project.merge_method != "merge" and self.commits_behind():
            return "need_rebase"
        return self._pipeline_merge_status()

    def commits_behind(self):
        return int(
            self.project.repo.git("rev-list", "--count", f"{self.sha}..{self.target_branch}")
        )

    def json(self):
        """Return what a list has of a merge request."""
        is_checked = self.conflict_check == "done"
        has_conflicts = is_checked and self._has_conflicts()
        conflict_status = "cannot_be_merged" if has_conflicts else "can_be_merged"
        return super().json() | {
            "source_branch": self.source_branch,
            "target_branch": self.target_branch,
            "source_project_id": self.source_project.id,
            "target_project_id": self.project.id,
            "sha": self.sha,
            "draft": self.is_draft,
            "reviewers": users_json(self.reviewers),
            "merged_at": self.merged_at,
            "merge_commit_sha": self.merge_commit_sha,
            "squash_commit_sha": self.squash_commit_sha,
            "has_conflicts": has_conflicts,
            "blocking_discussions_resolved": self._are_blocking_discussions_resolved(),
            "merge_status": conflict_status if is_checked else self.conflict_check,
            "detailed_merge_status": self.merge_status() if is_checked else self.conflict_check,
        }

    def whole_json(self):
        """Asking for one merge request starts its check for conflicts, which a list never does."""
        self.conflict_check = "checking" if self.conflict_check == "unchecked" else "done"
        pipeline = self.head_pipeline()
        files = len(changed_files(self.project.repo, self.versions[-1]["base_sha"], self.sha))
        count = f"{_MAX_COUNTED_FILES}+" if files > _MAX_COUNTED_FILES else str(files)
        return self.json() | {
            "changes_count": count if files else None,
            "diff_refs": self.versions[-1],
            "head_pipeline": pipeline.whole_json() if pipeline else None,
        }

    def reviewers_json(self):
        """`state` is the review's. The one inside `user` is the account's."""
        return [
            {"user": user_json(name), "state": state, "created_at": self.asked_at[name]}
            for name, state in self.reviewers.items()
        ]

    def _add_version(self):
        repo = self.project.repo
        head = repo.git("rev-parse", f"refs/heads/{self.source_branch}")
        start = repo.git("rev-parse", f"refs/heads/{self.target_branch}")
        base = repo.git("merge-base", start, head)
        self.versions.append({"base_sha": base, "start_sha": start, "head_sha": head})
        repo.git("update-ref", f"refs/merge-requests/{self.iid}/head", head)

    def _set_review_state(self, who, state):
        """Someone who is not a reviewer does not become one by reviewing."""
        if who in self.reviewers:
            self.reviewers[who] = state

    def _remove_approval(self, who):
        if who in self.approved_by:
            self.approved_by.remove(who)
            self._set_review_state(who, "unapproved")

    def _is_tested_by(self, pipeline):
        if pipeline.is_child:
            return False
        is_of_branch = (
            pipeline.project is self.source_project and pipeline.ref == self.source_branch
        )
        return is_of_branch or pipeline.merge_request is self

    def _has_conflicts(self):
        merged = self.project.repo.git("merge-tree", self.target_branch, self.sha, check=False)
        return "CONFLICT" in merged

    def _are_blocking_discussions_resolved(self):
        if not self.project.threads_must_be_resolved:
            return True
        return all(note.is_resolved for note in self.notes if note.is_resolvable)

    def _pipeline_merge_status(self):
        """A failed pipeline is no obstacle unless the project says that pipelines must succeed."""
        if not self.project.pipeline_must_succeed:
            return "mergeable"
        pipeline = self.head_pipeline()
        if pipeline is None or pipeline.source_sha != self.sha:
            return "ci_must_pass"
        if pipeline.status == "success":
            return "mergeable"
        is_under_way = pipeline.status in ("created", "pending", "running")
        return "ci_still_running" if is_under_way else "ci_must_pass"
