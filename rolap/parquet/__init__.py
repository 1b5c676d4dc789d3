"""Views over Parquet files as facts and dimensions: what a view reads, and whether its files have changed."""
