"""The kinds, readers and families. Entries are strings, so a lookup imports one module only."""
