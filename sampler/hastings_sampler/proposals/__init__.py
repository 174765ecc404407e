"""Proposals, by kind."""
