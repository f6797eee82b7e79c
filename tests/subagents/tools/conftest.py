import pytest

from subagents.tools.sandbox import sandbox_of


@pytest.fixture
def open_profile(set_env):
    set_env(GOFER_PROFILE="open")


@pytest.fixture
async def sandbox(new_context):
    if problem := await sandbox_of((await new_context()).engine).problem():
        pytest.skip(problem)


@pytest.fixture
def no_sandbox(tmp_path, monkeypatch):
    """A bubblewrap that fails as it does in a container without user namespaces."""
    (tmp_path / "bin").mkdir()
    (program := tmp_path / "bin/bwrap").write_text(
        "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n"
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
