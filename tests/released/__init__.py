"""What each release stored and offered, and the tests that hold today's code to two promises.

1. A program that follows the manual of a release keeps working.
2. What users stored opens whole in every later release.

These tests must outlive Gofer's internal modules. They use it through its commands, its bot and
the Python names that the manual shows, and they pin nothing that the manual never showed.
"""
