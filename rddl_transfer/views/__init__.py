"""Terminal summaries, pictures and HTML pages."""
