import pytest

from subagents.jobs import status


@pytest.fixture(autouse=True)
def quick_edits(monkeypatch):
    monkeypatch.setattr(status, "EDIT_SECONDS", 0.05)


@pytest.fixture
def intent(set_env):
    set_env(GOFER_MESSAGE_CONTENT="true")


@pytest.fixture
def all_work_is_long(set_env):
    set_env(GOFER_THREAD_SECONDS=0)
