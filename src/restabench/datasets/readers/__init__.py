"""One module for each `reader` of a dataset card."""
