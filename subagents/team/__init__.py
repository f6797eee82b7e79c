"""The team's work in progress: the radar, shared snapshots and the stand-up."""
