"""One file per errand."""
