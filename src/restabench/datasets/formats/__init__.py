"""Parsers for the file formats of words, responses, masks and confounds."""
