"""Data mining: Arrow in, Arrow out. It knows no connection.

Each table function is one typed function in `operators/`. Those modules are all imported to list the functions, so they
import the algorithms, and with them Numba and scikit-learn, only when called.
"""
