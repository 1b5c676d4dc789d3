"""The table functions. Every module here is loaded into the registry."""
