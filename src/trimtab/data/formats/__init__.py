"""One reader for each file format. Each yields (where, item) for the records in a file."""
