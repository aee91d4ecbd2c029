"""Light-curve cleaning, and features that are independent of the survey."""
