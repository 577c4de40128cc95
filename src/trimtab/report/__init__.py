"""Results as people see them: figures, a self-contained HTML page, and a folder of files."""
