"""Building real git repositories."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

IDENTITY = {
    "GIT_AUTHOR_NAME": "Test Author",
    "GIT_AUTHOR_EMAIL": "author@example.com",
    "GIT_COMMITTER_NAME": "Test Author",
    "GIT_COMMITTER_EMAIL": "author@example.com",
}


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed.")


class Repo:
    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def create(cls, path, files=None, *, init=(), commit=True):
        repo = cls(path)
        repo.path.mkdir(parents=True, exist_ok=True)
        repo.git("init", "-q", "-b", "main", "--template=", *init)
        if commit:
            repo.commit("Start", files or {"README.md": "A sample.\n"})
        return repo

    def git(self, *arguments, check=True, stdin=None, env=None):
        done = subprocess.run(
            ["git", "-c", "protocol.file.allow=always", "-c", "maintenance.auto=false", *arguments],
            cwd=self.path,
            env=os.environ | IDENTITY | (env or {}),
            input=stdin,
            capture_output=True,
        )
        assert done.returncode == 0 or not check, done.stderr
        return os.fsdecode(done.stdout).strip()

    def write(self, files):
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def stage(self, files=None):
        self.write(files or {}).git("add", "-A")
        return self

    def commit(self, message, files=None, env=None):
        self.stage(files).git("commit", "-q", "--allow-empty", "-m", message, env=env)
        return self.git("rev-parse", "HEAD")

    def clone(self, path, *options):
        self.git("clone", "-q", *options, self.path.as_uri(), str(path))
        return Repo(path)


def contents(folder):
    """Every file below `folder` with its bytes, to show that nothing changed."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def in_conflict(repo):
    """Leave `repo` in a merge whose only change is an unresolved README.md."""
    repo.git("switch", "-qc", "side"), repo.commit("Side", {"README.md": "side\n"})
    repo.git("switch", "-q", "main"), repo.commit("Main", {"README.md": "main\n"})
    repo.git("merge", "side", check=False)
    return repo
