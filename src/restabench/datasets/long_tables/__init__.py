"""Long tables: a row for each subject and word."""
