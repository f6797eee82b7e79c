"""Which commit broke the tests, found by running them. No model has a part in it."""
