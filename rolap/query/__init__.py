"""SQL to StarQuery and back, given a snapshot of the catalog."""
