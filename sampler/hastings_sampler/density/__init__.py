"""What every target comes down to: variables, their constraints, and a log density over them."""
