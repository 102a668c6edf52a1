"""Reports and terminal tables, built from stored results alone."""
