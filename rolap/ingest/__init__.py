"""Files into tables, and in `inference`, a model from the tables."""
