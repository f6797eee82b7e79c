"""Support for Gitea, and for Forgejo, which began as a copy of it."""
