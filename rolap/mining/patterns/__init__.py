"""Classifiers whose features are frequent patterns: a few tests that a row passes together."""
