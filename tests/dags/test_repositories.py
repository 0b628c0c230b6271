"""One Dag file, and a list of repositories beside it."""

import re
import shutil
from pathlib import Path

import pytest

from infra.airflow_variables import DAGS
from tests.dags.inside_airflow import describe, execute

SHOP = '[shop]\nsource = "s3://ci/shop/source"\nwarehouse = "s3://ci/shop/warehouse"\n'
THREE = f"""
[default]
source = "s3://ci/source"
warehouse = "s3://ci/warehouse"

{SHOP}
[pay-api]
source = "s3://pay/source"
warehouse = "s3://ci/shop/warehouse-2"
dataset_out = "s3://pay/datasets"
config = "/etc/pay.toml"
connection = "payments"
"""


def other(warehouse):
    return f'[other]\nsource = "s3://ci/other"\nwarehouse = "{warehouse}"\n'


@pytest.fixture
def dag_file(tmp_path):
    def beside(text):
        (tmp_path / "flakypipe_repositories.toml").write_text(text)
        return Path(shutil.copy(DAGS / "flakypipe_dags.py", tmp_path))

    return beside


def test_each_repository_has_its_own_dags_and_asset_and_the_default_keeps_the_plain_names(in_airflow, dag_file):
    dags = in_airflow(describe, dag_file(THREE))["dags"]
    prefixes = ["flakypipe", "flakypipe_shop", "flakypipe_pay-api"]
    assert list(dags) == [f"{prefix}_{kind}" for prefix in prefixes for kind in ("nightly", "dataset", "backtest")]
    for prefix in prefixes:
        outlets = dags[f"{prefix}_nightly"]["tasks"]["publish"]["outlets"]
        assert outlets == dags[f"{prefix}_dataset"]["assets"] == [f"{prefix}_tables"]


def test_a_list_without_a_default_has_only_its_own_dags_though_windows_saved_it(in_airflow, dag_file):
    dags = in_airflow(describe, dag_file("\ufeff" + SHOP.replace("\n", "\r\n")))["dags"]
    assert list(dags) == ["flakypipe_shop_nightly", "flakypipe_shop_dataset", "flakypipe_shop_backtest"]


@pytest.mark.parametrize(
    ("prefix", "source", "warehouse", "others"),
    [
        ("flakypipe", "s3://ci/source", "s3://ci/warehouse", {"WINDOW_DAYS": "7", "DATASET_OUT": "s3://old/out"}),
        ("flakypipe_shop", "s3://ci/shop/source", "s3://ci/shop/warehouse", {"WINDOW_DAYS": "7"}),
        (
            "flakypipe_pay-api",
            "s3://pay/source",
            "s3://ci/shop/warehouse-2",
            {"MAIN_BRANCH": "trunk", "DATASET_OUT": "s3://pay/datasets", "CONFIG": "/etc/pay.toml"},
        ),
    ],
)
def test_a_job_gets_its_places_from_the_list_and_the_rest_from_its_connection(
    in_airflow, dag_file, prefix, source, warehouse, others
):
    shared = {"source": "s3://old/in", "warehouse": "s3://old/tables", "dataset_out": "s3://old/out", "window_days": 7}
    connections = {
        "flakypipe_spark": {"conn_type": "spark", "host": "local[*]"},
        "flakypipe": {"conn_type": "generic", "extra": shared},
        "payments": {"conn_type": "generic", "extra": {"main_branch": "trunk"}},
    }
    run = in_airflow(execute, dag_file(THREE), connections, f"{prefix}_dataset", "dataset")
    settings = {name[10:]: value for name, value in run.environment.items() if name.startswith("FLAKYPIPE_")}
    name = prefix.partition("_")[2]
    assert settings.pop("TICKETS_LABEL", "") == (name and f"flakypipe:{name}")
    assert settings == {"SOURCE": source, "WAREHOUSE": warehouse, **others}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "It lists no repository."),
        ("[shop\n", "line 1"),
        (SHOP + SHOP, "Cannot declare ('shop',) twice"),
        ('repositories = ["shop"]', "`repositories` is no repository."),
        (SHOP.replace("[shop]", '["My Shop"]'), "[My Shop] needs a name of"),
        ('[shop]\nsource = "s3://ci/source"', "[shop] needs text for `warehouse`."),
        (SHOP + "config = 3", "[shop] needs text for `config`."),
        (SHOP + 'anonymization_key = "k"', "[shop] has `anonymization_key`, but takes only connection, source, "),
        (SHOP + other("s3://ci/shop/warehouse"), "[shop] and [other] would both write to s3://ci/shop/warehouse."),
        (SHOP + other(" s3://ci/shop//warehouse/"), "[shop] and [other] would both write to"),
        (SHOP + other("s3://ci/shop/warehouse/other"), "[other] and [shop] would both write to"),
        (SHOP + 'dataset_out = "/out"\n' + other("/tables") + 'dataset_out = "/out/"', "would both write to /out."),
    ],
)
def test_a_bad_list_is_an_import_error_that_names_the_file_and_the_mistake(in_airflow, dag_file, text, message):
    with pytest.raises(ValueError, match=f"flakypipe_repositories.toml: .*{re.escape(message)}"):
        in_airflow(describe, dag_file(text))
