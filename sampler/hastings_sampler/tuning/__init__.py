"""Finds a target's modes, and tunes moves on pilot chains. Effort is measured in counted operations."""
