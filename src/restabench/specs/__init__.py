"""The YAML files that users write. These modules are light enough for pytest's collection."""
