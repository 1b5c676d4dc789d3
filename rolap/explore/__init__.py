"""Cube navigation, cross-tabs and charts."""
