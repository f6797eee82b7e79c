"""Checkpoints of the files that a run changes, and putting those files back."""
