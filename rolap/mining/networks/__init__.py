"""Perceptrons, neural networks and SVMs. Each is stored as layers of weights."""
