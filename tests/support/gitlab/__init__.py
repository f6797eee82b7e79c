"""A loopback GitLab. `check_gitlab_api` holds it to the published API and to real recordings.

A test starts from `server.GitLab` and acts through `project.Project`.
"""
