"""Simulated observations of hosts and light curves."""
