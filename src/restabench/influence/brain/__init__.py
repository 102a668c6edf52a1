"""Word influence on the predicted responses of brain regions."""
