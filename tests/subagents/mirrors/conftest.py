import pytest


@pytest.fixture
def origin(make_repo):
    return make_repo("../api", {"app.py": "".join(f"line {n}\n" for n in range(30))})


@pytest.fixture
async def engine(new_context):
    return (await new_context()).engine
