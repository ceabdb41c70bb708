"""Reads a user's tables, from the bytes of a file to numbers and labels.

- `text`: decodes text files, and holds cells together with their file and line for error messages.
- `table_files`: splits CSV, Excel and Parquet files into cells, and finds the header row.
- `numerals`: parses numbers with a decimal point or comma and with thousands separators.
- `labels`: turns a column into classes or regression values.
- `measurements`: handles censored values, such as `>10`, and columns of units.
- `stored_tables`: reads a stored run's data again, by the rules of the version that trained it.
"""
