"""A resident process that has imported everything, and forks for each command.

The fork sends READY. The client sends its folder and streams as descriptors, and then its request.
The fork sends DECLINED, or ACCEPTED and in the end its exit code as one byte. Meanwhile the client
sends a byte for each signal that it gets.
"""
