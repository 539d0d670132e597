"""The ``bolab`` command."""
