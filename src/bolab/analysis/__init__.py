"""Tables and statistics, derived from stored journals alone."""
