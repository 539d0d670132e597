"""Spaces, records, protocols and errors: the words every other layer uses."""
