"""Transients, light curves and labels, read from tables."""
