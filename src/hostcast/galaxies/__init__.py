"""Redshift, stellar mass and star formation from a host galaxy's photometry."""
