"""Regression formulas in lme4's notation, which are written out as models in the language."""
