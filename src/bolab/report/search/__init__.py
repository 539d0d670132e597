"""What one search says and shows: its closing advice, and its page while it runs and after."""
