"""Elementary and special functions beyond `exp` and `log`. docs/numerics.md gives their error bounds."""
