"""Telling a channel of each thing once, and of its end."""
