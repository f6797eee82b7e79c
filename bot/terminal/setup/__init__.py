"""What `gofer init`, `gofer doctor` and `gofer repo add` do."""
