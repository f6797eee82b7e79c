"""How long a person waits for each feature, through each interface, beyond what the job needs.

    python -m tests.benchmarks.waits REPOSITORY SETUP PYTEST TESTS [FEATURES [INTERFACES]]

SETUP installs the project, PYTEST starts its pytest, and TESTS names the tests that are its suite.
FEATURES and INTERFACES are patterns that choose among the rows.
"""
