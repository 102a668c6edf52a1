"""Feature extraction: running a loaded model on text, and storing its vectors."""
