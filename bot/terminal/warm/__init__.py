"""A resident process that has imported everything, and forks for each command.

The fork sends READY. The client sends its folder and streams as descriptors, a line of JSON, and
then a byte for each signal that it gets. The fork ends by sending its exit code as one byte.
"""
