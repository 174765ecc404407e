"""Small models, drawn at random, whose answers come from quadrature."""
