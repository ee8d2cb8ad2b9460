"""The Review page, on which the record is inspected and corrected."""
