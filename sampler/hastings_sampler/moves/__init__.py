"""The moves that `auto` chooses among. Each is a step that leaves the target invariant, and a way to learn."""
