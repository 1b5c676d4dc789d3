"""Scanning facts in Parquet on Spark. Only `cluster` touches pyspark, and only when there is a job to run."""
