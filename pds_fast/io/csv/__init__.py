"""Reads CSV files.

`sniffer` and `header_detection` inspect the first lines, `query` runs DuckDB's parser, `file`
recovers from its errors or explains them, and `reader` adds the checks that span a scan.
"""

from pds_fast.io.csv.file import CsvFile as CsvFile
from pds_fast.io.csv.reader import CsvReader as CsvReader
