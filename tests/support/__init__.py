"""Real repositories, a loopback model server and a simulated Discord for the tests."""
