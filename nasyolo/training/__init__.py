"""One training loop and one evaluator, for proxy and full training alike."""
