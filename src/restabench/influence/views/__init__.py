"""Word influence as HTML pages."""
