"""Benchmarks. Each runs as `python -m tests.benchmarks.NAME` and prints Markdown."""
