"""One search of a user's own, run by bolab or by hand."""
