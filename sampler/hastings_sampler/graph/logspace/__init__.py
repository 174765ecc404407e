"""Keeps the digits of probabilities that floats would round to 0 or 1. See docs/numerics.md."""
