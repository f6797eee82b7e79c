"""Gitea, and Forgejo, which began as a copy of it."""
