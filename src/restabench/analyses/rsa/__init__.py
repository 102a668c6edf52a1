"""Representational similarity analyses."""
