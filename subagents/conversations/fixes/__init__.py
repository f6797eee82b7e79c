"""Measuring a model: the chat agent makes real fixes again, and their own tests judge it."""
