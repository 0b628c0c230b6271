"""Fork Spark's Python workers on this machine, in place of `pyspark.daemon`."""

import sys

if __name__ == "__main__":
    # Spark puts its own archives first on the path. They hold no bytecode, and every task reads their indexes again.
    sys.path[:] = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    sys.path_importer_cache.clear()

    from pyspark.daemon import manager

    manager()  # type: ignore[no-untyped-call]
