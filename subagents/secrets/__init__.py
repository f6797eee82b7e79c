"""Keeping secrets from models, channels, the cache and traces."""
