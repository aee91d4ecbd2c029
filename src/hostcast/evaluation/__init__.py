"""Evaluation of the models: out of fold, on the test sets, or on a user's supernovae."""
