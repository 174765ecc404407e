"""Tunes moves on pilot chains, in growing windows, and chooses among them."""
