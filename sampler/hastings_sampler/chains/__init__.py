"""Moves chains: the pieces that tuning and the engine share."""
