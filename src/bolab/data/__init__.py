"""Users' tables and earlier results, read with their meaning."""
