"""Epochs: a response of channels by times to each word."""
