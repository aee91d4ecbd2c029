"""The classifiers of Boesky et al. (2025) and Villar et al. (2025)."""
