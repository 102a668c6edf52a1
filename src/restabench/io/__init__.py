"""File handling: atomic writes, hashes, the array cache, archives and text tables."""
