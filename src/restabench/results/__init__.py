"""Scores as labelled arrays, their aggregation and intervals, and result files."""
