"""Redaction, which keeps secrets from models, channels, the cache and traces."""
