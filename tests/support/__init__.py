"""Real servers for the tests and benchmarks, and ways to wait for them."""
