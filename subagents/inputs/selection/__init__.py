"""Finds the repositories that someone means by what they typed."""
