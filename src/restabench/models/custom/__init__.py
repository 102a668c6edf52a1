"""Models that users supply: Python objects and precomputed vectors."""
