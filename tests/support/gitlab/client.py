"""A plain client of the loopback GitLab, for checking it without Gofer."""

import ssl
from urllib.parse import quote

import httpx2


def client_of(project):
    """Return a client with Gofer's token, whose relative paths are below the project's."""
    gitlab = project.gitlab
    return httpx2.Client(
        base_url=f"{gitlab.url}/api/v4/projects/{quote(project.name, safe='')}",
        headers={"Authorization": f"Bearer {gitlab.token}"},
        verify=ssl.create_default_context(cafile=gitlab.certificate),
        trust_env=False,
        timeout=60,
    )
