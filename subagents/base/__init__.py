"""Plumbing that knows nothing about Gofer: errors, text, files, processes and locks."""
