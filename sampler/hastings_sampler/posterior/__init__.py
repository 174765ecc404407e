"""What follows a fit, from its draws alone: new columns, predictions, checks and cross-validation."""
