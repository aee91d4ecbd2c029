"""Survey depths, selection functions and the priors that follow from them."""
