"""Metropolis-Hastings sampling on compiled vector kernels, one chain in each lane."""
