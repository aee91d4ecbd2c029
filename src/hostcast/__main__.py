"""Run the command line, as ``python -m hostcast``."""

from hostcast.cli import main

main()
