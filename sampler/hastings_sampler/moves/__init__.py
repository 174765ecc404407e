"""The moves that `auto` chooses among. Each is an invariant step, and a way to learn its settings."""
