"""What an agent can call, and the one path by which every call runs."""
