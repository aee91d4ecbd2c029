"""Public data sets, and their cache. Needs the ``train`` extra."""
