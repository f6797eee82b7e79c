"""Whole conversations that nobody watches, each of which comes to a short summary."""
