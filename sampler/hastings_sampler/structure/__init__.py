"""Reads a density's graph for what a sampler can use: hierarchies, equations and independent elements."""
