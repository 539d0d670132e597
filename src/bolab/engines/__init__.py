"""Where runs and trials go: this process, local workers, or a cluster."""
