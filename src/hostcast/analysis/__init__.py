"""Class fractions of a sample, and classification metrics."""
