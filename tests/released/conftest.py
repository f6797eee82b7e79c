import pytest

from tests.released.home import RELEASES, WORKSHOPS, Home


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    """Run the test once for each recorded release."""
    return request.param


@pytest.fixture
def home(release, workspace, set_env):
    """Unpack the release's everyday home, which today's code has not seen yet."""
    set_env(USER="member")
    return Home(release, workspace.parent)


@pytest.fixture(params=WORKSHOPS, ids=lambda workshop: workshop.parent.name)
def workshop(request, workspace, forge, set_env):
    """Unpack the home in which a release was killed with long work under way."""
    set_env(USER="member")
    return Home(request.param, workspace.parent, forge)
