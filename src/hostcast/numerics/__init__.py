"""Column batches, grids, networks and thread pools."""
