"""Alerts of ZTF and Rubin, from files or from Kafka."""
