"""Tables over all history have files for each month, and a night keeps those of the months that did not change."""

from collections.abc import Collection, Iterable

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from flakypipe.warehouse.release import DataFile

# A failure is filed under the month of its fix, since it can change until then. Before, it is filed under this.
UNFIXED = "unfixed"


def files_of(months: Collection[str], files: Iterable[DataFile]) -> list[DataFile]:
    return [file for file in files if file.pieces and file.pieces[0] in months]


def files_but(months: Collection[str], files: Iterable[DataFile]) -> list[DataFile]:
    return [file for file in files if not files_of(months, [file])]


def filed(rows: DataFrame, month: str) -> DataFrame:
    """To be written into files by that column."""
    return rows.withColumn("piece", F.coalesce(month, F.lit(UNFIXED)))
