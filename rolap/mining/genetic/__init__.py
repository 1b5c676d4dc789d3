"""Rule lists that are found by a genetic algorithm."""
