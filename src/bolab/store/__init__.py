"""What a folder holds: one journal a run, and a manifest."""
