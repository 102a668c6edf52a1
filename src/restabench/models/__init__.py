"""Model families: how each is identified and loaded."""
