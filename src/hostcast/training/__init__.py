"""Losses, optimization and model fitting. Needs the ``train`` extra."""
