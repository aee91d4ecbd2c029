"""The Transient Name Server: its dumps, the archive and the nightly page."""
