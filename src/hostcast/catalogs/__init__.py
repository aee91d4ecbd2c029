"""Galaxy catalogs, converted to one schema."""
