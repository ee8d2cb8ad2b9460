"""One repository class per entity of the record."""
