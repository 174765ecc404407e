"""Transitions, the chains that take them, and where those start. Tuning and the engine share these."""
