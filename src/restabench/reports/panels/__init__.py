"""The tables and figures of each kind of result."""
