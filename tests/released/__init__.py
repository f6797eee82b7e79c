"""What each release stored and offered, and the tests that hold today's code to it.

Nothing here may import an internal module of Gofer's: these tests must outlive any of them.
"""
