"""The one door to forges: what a remote is hosted on, and what its API says."""
