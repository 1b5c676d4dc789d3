"""Perceptrons, neural networks and SVMs. scikit-learn trains them, and each is stored as layers of weights."""
