"""Figures and pages, drawn from the tables."""
