"""Hugging Face models, from the hub, from a directory or from memory."""
