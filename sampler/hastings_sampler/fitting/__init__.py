"""Numerical fits to a target: its modes, covariance, metric and mixture. Effort is in counted operations."""
