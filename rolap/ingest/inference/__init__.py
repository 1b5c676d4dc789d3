"""A model inferred from a warehouse's tables, and an audit of the data against a model."""
