"""Proposals: what they are made of in `base`, and the list of kinds in `registry`."""
