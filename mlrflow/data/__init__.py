"""From a source to typed, checked blocks of rows.

`readers` cut a source into chunks of cells. `extract` settles each column's type over all chunks and checks the
contract. `build` applies the period, the joins and derivations that `recipe` puts in order, and `filter`, and
`description` gives what is left as a `Table`.
"""

from mlrflow.data.catalog import Catalog, frame_table
from mlrflow.data.names import UnknownColumn
from mlrflow.data.preparation import Preparation
from mlrflow.data.required_columns import Needs, Window
from mlrflow.data.table import ColumnInfo, Origin, Partition, Table, Workers

__all__ = [
    "Catalog",
    "ColumnInfo",
    "Needs",
    "Origin",
    "Partition",
    "Preparation",
    "Table",
    "UnknownColumn",
    "Window",
    "Workers",
    "frame_table",
]
