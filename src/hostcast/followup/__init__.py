"""Target selection for follow-up."""
