"""The formats of files, and how each is recognized."""

FORMATS = {  # the reader, the first bytes of such a file, and its usual suffixes
    "csv": ("delimited.DelimitedReader", (), ".csv .tsv .tab .txt .dat .psv"),
    "excel": ("workbook.WorkbookReader", (b"PK\3\4", b"\xd0\xcf\x11\xe0"), ".xlsx .xlsm .xlsb .xls .ods"),
    "parquet": ("parquet.ParquetReader", (b"PAR1\x15",), ".parquet .pq"),
    "feather": ("arrow.FeatherReader", (b"ARROW1\0",), ".feather .arrow .ipc"),
    "jsonl": ("json_lines.JsonLinesReader", (b'{"',), ".jsonl .ndjson .json"),
    "spss": ("spss_stata_sas.SpssReader", (b"$FL2", b"$FL3"), ".sav .zsav .por"),
    "stata": ("spss_stata_sas.StataReader", (b"<stata_dta>",), ".dta"),
    "sas": ("spss_stata_sas.SasReader", (b"HEADER RECORD***",), ".sas7bdat .xpt"),
}
BY_SUFFIX = {suffix: name for name, (_, _, suffixes) in FORMATS.items() for suffix in suffixes.split()}
