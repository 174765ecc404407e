"""Targets: named, written and installed."""
