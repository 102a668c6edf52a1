"""Regression analyses, which predict responses from features."""
