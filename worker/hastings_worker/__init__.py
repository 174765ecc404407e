"""Runs jobs as slices on RQ workers and keeps them in Redis."""
