"""Commits, branches and diffs, read from a project's real git repository."""

import subprocess

from tests.support.gitlab.errors import not_found

# GitLab leaves out the patch of a file when it is larger than this.
MAX_PATCH_BYTES = 200 * 1024
_COMMIT_FORMAT = "%H%x00%P%x00%an%x00%ae%x00%aI%x00%cI%x00%s%x00%B%x01"


def find_commit(repo, revision):
    """Return the full name of a commit, or "" if there is none."""
    return repo.git("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}", check=False)


def require_commit(repo, revision, what="Commit"):
    sha = find_commit(repo, revision)
    if not sha:
        raise not_found(what)
    return sha


def commits_json(project, *log_arguments):
    log = project.repo.git("log", f"--format={_COMMIT_FORMAT}", *log_arguments, "--")
    return [_commit_json(project, row.lstrip("\n")) for row in log.split("\x01")[:-1]]


def commit_json(project, sha):
    return commits_json(project, "-1", sha)[0]


def _commit_json(project, row):
    """A commit names its author, but not the author's account."""
    sha, parents, name, email, authored, committed, title, message = row.split("\0")
    return {
        "id": sha,
        "short_id": sha[:8],
        "parent_ids": parents.split(),
        "title": title,
        "message": message,
        "author_name": name,
        "author_email": email,
        "authored_date": _with_milliseconds(authored),
        "committed_date": _with_milliseconds(committed),
        "created_at": _with_milliseconds(committed),
        "web_url": f"{project.url}/-/commit/{sha}",
    }


def _with_milliseconds(time):
    return f"{time[:19]}.000{time[19:].replace('Z', '+00:00')}"


def changed_files(repo, old, new):
    """Return the letter of the change, the old path and the new path for each changed file."""
    words = iter(repo.git("diff", "-M", "--name-status", "-z", old, new).split("\0")[:-1])
    files = []
    for change in words:
        old_path = next(words)
        new_path = next(words) if change.startswith("R") else old_path
        files.append((change[0], old_path, new_path))
    return files


def hunks(repo, old, new, paths, context=3):
    """Return the patch of one file from its first `@@` on, as GitLab gives no file header."""
    command = ["git", "--literal-pathspecs", "diff", "-M", f"-U{context}", old, new, "--", *paths]
    done = subprocess.run(command, cwd=repo.path, capture_output=True, check=True)
    patch = done.stdout.decode(errors="replace")
    for start in ("\n@@ ", "\nBinary files "):
        if start in patch:
            return patch[patch.index(start) + 1 :]
    return ""


def diffs_json(repo, old, new):
    diffs = []
    for change, old_path, new_path in changed_files(repo, old, new):
        patch = hunks(repo, old, new, (old_path, new_path))
        is_too_large = len(patch.encode()) > MAX_PATCH_BYTES
        diffs.append(
            {
                "diff": "" if is_too_large else patch,
                "too_large": is_too_large,
                "collapsed": False,
                "old_path": old_path,
                "new_path": new_path,
                "new_file": change == "A",
                "renamed_file": change == "R",
                "deleted_file": change == "D",
            }
        )
    return diffs
