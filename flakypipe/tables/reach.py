"""The newest dependencies, laid out so that `select` reads only those of the paths that changed."""

import pyarrow as pa

from flakypipe.tables.declaration import FLAG, INT, NUMBER, TEXT, VARIANT, Column, Table, count

REACH_SUBJECTS = Table(
    "reach_subjects",
    "test or group of tests in a record of dependencies; its number is its row's",
    (
        Column("test_id", TEXT, "A test's id, or the class, module, package or file of several."),
        VARIANT,
        Column("commit", TEXT, "The commit that it was recorded on; else empty."),
        Column("recorded_at", NUMBER, "That commit's time, or else when the record came, in seconds since 1970."),
        Column("replaced_at", NUMBER, "`recorded_at` of its next record; infinite if there is none."),
        count("uses", "How many functions and files it used, beyond importing them."),
        Column("is_outdated", FLAG, "A file that it ran has changed since."),
    ),
    is_published=False,
)

REACH_USES = Table(
    "reach_uses",
    "path and symbol that a subject used; a hash of the path decides the file",
    (
        Column("path", TEXT, "The file's path in the repository."),
        Column("symbol", TEXT, "A function, `<module>` for the file's top level, or empty for all of it."),
        Column("subjects", pa.list_(INT), "The rows of `reach_subjects` that used it."),
        Column("lines", pa.list_(INT), "For each, how many of its lines it ran: at least 1, and at most 255."),
    ),
    is_published=False,
)
