"""Geometry, spatial indices, distances, dust and observing nights."""
