"""From a batch of transients to result columns."""
