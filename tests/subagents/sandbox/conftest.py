from dataclasses import dataclass

import pytest

from subagents.sandbox.command import Command


@dataclass
class Ran:
    code: int
    output: str
    refused_hosts: list


@pytest.fixture
def run(each_sandbox, new_context, tmp_path_factory):
    """Run a script in each kind of sandbox, in a home folder of its own."""

    async def run_script(script, mounts=(), **options):
        sandbox = (await new_context()).engine.sandbox
        assert await sandbox.kind() == each_sandbox
        scratch = tmp_path_factory.mktemp("scratch")
        home = sandbox.home_in(scratch / "home")
        command = Command(
            script=script,
            folder=home.target,
            mounts=mounts,
            home=home,
            scratch=scratch,
            timeout=60,
            **options,
        )
        output = bytearray()
        ending = await sandbox.run(command, output.extend)
        return Ran(ending.code, output.decode().strip(), ending.refused_hosts)

    return run_script
