"""Classes of transients, and their rates."""
