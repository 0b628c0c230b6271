"""`make stack`: SeaweedFS, a Spark master with two workers, and Airflow, all on loopback, until Ctrl-C."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import boto3
import click

from flakypipe.pipeline.engines.spark_session import JVM_FLAGS, QUICK_START, java_home
from infra.airflow_variables import airflow_variables
from infra.processes import HOST, running, wait_for_port

BUCKET = "flakypipe"
# These guard nothing but a server that only this machine can reach.
ACCESS_KEY, SECRET_KEY, ANONYMIZATION_KEY = "local", "local-stack-only", "local-stack-only"


class Stack(ExitStack):
    def __init__(self, folder: Path, s3_port: int, spark_port: int, airflow_port: int) -> None:
        super().__init__()
        self.folder, self.s3_port, self.spark_port, self.airflow_port = folder, s3_port, spark_port, airflow_port
        self.master = f"spark://{HOST}:{spark_port}"
        self.servers: dict[str, subprocess.Popen[bytes]] = {}
        self.variables = self._variables()

    def _variables(self) -> dict[str, str]:
        endpoint = f"http://{HOST}:{self.s3_port}"
        settings = {
            "source": f"s3://{BUCKET}/source",
            "warehouse": f"s3://{BUCKET}/warehouse",
            "anonymization_key": ANONYMIZATION_KEY,
            "endpoint_url": endpoint,
            "spark_conf": {
                **QUICK_START,
                "spark.driver.host": HOST,
                "spark.ui.enabled": "false",
                # Short jobs would otherwise begin, and end, on the first worker to answer.
                "spark.cores.max": "2",
                "spark.scheduler.minRegisteredResourcesRatio": "1",
            },
        }
        java = java_home()
        return {
            **airflow_variables(self.folder / "airflow", self.master, ACCESS_KEY, SECRET_KEY, settings),
            "AIRFLOW__API__PORT": str(self.airflow_port),
            "AIRFLOW__API__BASE_URL": f"http://{HOST}:{self.airflow_port}",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "SPARK_LOCAL_IP": HOST,
            "SPARK_DAEMON_JAVA_OPTS": JVM_FLAGS,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            **({"JAVA_HOME": str(java)} if java else {}),
        }

    def serve(self, name: str, *command: str, port: int | None = None, **variables: str) -> None:
        log = self.folder / f"{name}.log"
        click.echo(f"Starting {name}; its log is {log}", err=True)
        server = self.enter_context(running(command, log, os.environ | self.variables | variables))
        self.servers[name] = server
        if port:
            wait_for_port(port, server)

    def start_storage(self) -> None:
        data, identities = self.folder / "seaweedfs", self.folder / "s3.json"
        data.mkdir(exist_ok=True)
        credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identities.write_text(
            json.dumps({"identities": [{"name": "local", "credentials": credentials, "actions": ["Admin"]}]})
        )
        # SeaweedFS remembers its own addresses, so they stay the same from one start to the next.
        names = ("master.port", "volume.port", "filer.port", "master.port.grpc", "volume.port.grpc", "filer.port.grpc")
        ports = (f"-{name}={self.s3_port + offset}" for offset, name in enumerate((*names, "s3.port.grpc"), 1))
        self.serve(
            "seaweedfs",
            *("weed", "server", f"-dir={data}", f"-ip={HOST}", f"-ip.bind={HOST}", *ports),
            *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=0"),
            "-volume.preStopSeconds=0",
            *("-s3", f"-s3.port={self.s3_port}", "-s3.port.iceberg=0", f"-s3.config={identities}"),
            port=self.s3_port,
        )
        s3 = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.variables["AWS_ENDPOINT_URL"],
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
        )
        with suppress(s3.exceptions.BucketAlreadyExists, s3.exceptions.BucketAlreadyOwnedByYou):
            s3.create_bucket(Bucket=BUCKET)

    def start_spark(self) -> None:
        self.serve(
            "spark-master",
            *("spark-class", "org.apache.spark.deploy.master.Master", "--host", HOST, "--port", str(self.spark_port)),
            *("--webui-port", str(self.spark_port + 1)),
            port=self.spark_port,
            SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false",
        )
        for name in ("spark-worker-1", "spark-worker-2"):
            self.serve(
                name,
                *("spark-class", "org.apache.spark.deploy.worker.Worker", self.master, "--host", HOST),
                *("--cores", "1", "--memory", "2g", "--webui-port", "0", "--work-dir", str(self.folder / name)),
            )

    def start_airflow(self) -> None:
        for command in (("db", "migrate"), ("dags", "reserialize")):
            self.serve("airflow-setup", "airflow", *command)
            if self.servers.pop("airflow-setup").wait():
                raise RuntimeError(f"airflow {' '.join(command)} failed.")
        self.serve("airflow-api-server", "airflow", "api-server", port=self.airflow_port)
        self.serve("airflow-dag-processor", "airflow", "dag-processor")
        self.serve("airflow-scheduler", "airflow", "scheduler", "--skip-serve-logs")

    def watch(self) -> None:
        while not (ended := [name for name, server in self.servers.items() if server.poll() is not None]):
            time.sleep(1)
        raise RuntimeError(f"{ended[0]} has stopped.")


@click.command(help=__doc__)
@click.option("--folder", type=click.Path(resolve_path=True, path_type=Path), default=".stack", show_default=True)
@click.option("--s3-port", default=8333, show_default=True, help="SeaweedFS also takes the next seven.")
@click.option("--spark-port", default=7077, show_default=True, help="The master's web page takes the next one.")
@click.option("--airflow-port", default=8080, show_default=True)
def main(folder: Path, s3_port: int, spark_port: int, airflow_port: int) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(KeyboardInterrupt), Stack(folder, s3_port, spark_port, airflow_port) as stack:
        try:
            stack.start_storage()
            stack.start_spark()
            stack.start_airflow()
            # The servers get the key from the connection; `upload-git` in the user's shell needs the same one.
            for_shell = stack.variables | {"FLAKYPIPE_ANONYMIZATION_KEY": ANONYMIZATION_KEY}
            exports = (f"export {name}={shlex.quote(value)}\n" for name, value in for_shell.items())
            (folder / "env").write_text("".join(exports))
            click.echo(
                f"Airflow  http://{HOST}:{airflow_port} (the password is in {folder}/airflow/*passwords*)\n"
                f"Spark    http://{HOST}:{spark_port + 1}\n"
                f"Source   s3://{BUCKET}/source at http://{HOST}:{s3_port}\n"
                f"Ready. In another shell: source {folder / 'env'}. Ctrl-C stops everything."
            )
            stack.watch()
        except (RuntimeError, OSError) as error:
            raise click.ClickException(f"{error} The logs are in {folder}.") from None
        finally:
            # A second Ctrl-C must not cut the shutdown short.
            for each in (signal.SIGINT, signal.SIGTERM):
                signal.signal(each, signal.SIG_IGN)


if __name__ == "__main__":
    main()
