"""Frequent itemsets and association rules, counted on vertical bitmaps."""
