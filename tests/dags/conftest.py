import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest


@pytest.fixture(scope="session")
def in_airflow(tmp_path_factory):
    """Calls a function of `inside_airflow`. All tests share one process, so Airflow is imported once."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AIRFLOW_HOME", str(tmp_path_factory.mktemp("airflow")))
            patch.delenv("PYSPARK_PYTHON", raising=False)  # Left by any test that started Spark.
            pool.submit(os.getpid).result()
        yield lambda function, *arguments, **options: pool.submit(function, *arguments, **options).result()
