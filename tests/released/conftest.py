import pytest

from tests.released.home import RELEASES, Home


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    """The test runs once for each recorded release."""
    return request.param


@pytest.fixture
def home(release, workspace, set_env):
    """`GOFER_HOME` and the workspace, as the release left them. Today's code has not seen them."""
    set_env(USER="member")
    return Home(release, workspace.parent)
