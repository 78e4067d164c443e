"""Figures and HTML pages, from plain data."""
