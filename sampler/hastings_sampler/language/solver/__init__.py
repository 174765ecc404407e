"""Solves differential equations on graph values. Each lane takes its own steps. See docs/odes.md."""
