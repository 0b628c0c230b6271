"""The variables that make an Airflow on this machine run flakypipe's Dags."""

import json
import secrets
from collections.abc import Mapping
from pathlib import Path

from infra.processes import HOST

DAGS = Path(__file__).parents[1] / "dags"


def airflow_variables(
    home: Path, spark_master: str, login: str, password: str, extra: Mapping[str, object]
) -> dict[str, str]:
    return {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(DAGS),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__PARALLELISM": "2",
        "AIRFLOW__API__HOST": HOST,
        "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(32),
        "AIRFLOW_CONN_FLAKYPIPE_SPARK": json.dumps({"conn_type": "spark", "host": spark_master}),
        "AIRFLOW_CONN_FLAKYPIPE": json.dumps(
            {"conn_type": "generic", "login": login, "password": password, "extra": extra}
        ),
    }
