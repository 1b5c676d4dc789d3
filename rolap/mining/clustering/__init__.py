"""Distances between rows, and the algorithms that group rows by them."""
