"""Classifiers that keep the training rows, and look at those that resemble each row to classify.

After Denton and Perrizo's P-tree methods. `rules`, `bayes` and `voting` are the learners.
"""
