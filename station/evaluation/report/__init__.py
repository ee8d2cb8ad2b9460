"""The report: one HTML file about the collection and its experiments."""
