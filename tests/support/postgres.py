"""A real PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

import psycopg

from tests.support.daemons import Daemon, free_ports
from tests.support.programs import require

USER, PASSWORD = "helmetloop", "p@ss:w/rd #1"


class Postgres(Daemon):
    def __init__(self, programs, folder, **options):
        (self.port,) = free_ports(1)
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        super().__init__(command, folder, self.answers, **options)

    def connect(self, database="postgres"):
        return psycopg.connect(
            f"postgresql://{USER}@127.0.0.1:{self.port}/{database}", password=PASSWORD, autocommit=True
        )

    def answers(self):
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self):
        """The address of an empty one, for `services.catalog`. Set PGPASSWORD to `PASSWORD`."""
        name = f"test_{token_hex(4)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql://{USER}@127.0.0.1:{self.port}/{name}"


@contextmanager
def postgres_server():
    """Yield a new `Postgres`."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"))  # which keeps the server off PATH
    programs = debian[-1] if debian and (debian[-1] / "initdb").exists() else Path(require("initdb")).parent
    account = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="postgres-") as scratch:
        folder = Path(scratch)
        (folder / "password").write_text(PASSWORD)
        if account:
            shutil.chown(folder, **account)
        options = ["--auth=scram-sha-256", "--pwfile=password", f"--username={USER}", "--encoding=UTF8", "--no-sync"]
        subprocess.run([programs / "initdb", *options, "data"], cwd=folder, check=True, capture_output=True, **account)
        with Postgres(programs, folder, **account) as server:
            yield server
