"""The search for branches that merge without a conflict, and then fail the tests together."""
