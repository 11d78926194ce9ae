import subprocess
import sys

from pipeline.services.launch import PREFECT_SETTINGS

READ = """
from prefect.settings import get_current_settings
server = get_current_settings().server
vacuum = server.services.db_vacuum
print(*sorted(vacuum.enabled_vacuum_types), vacuum.retention_period.days, server.events.retention_period.days)
"""


def test_prefect_understands_that_it_must_delete_old_runs_and_events(tmp_path):
    environment = PREFECT_SETTINGS | {"PREFECT_HOME": str(tmp_path), "DO_NOT_TRACK": "1"}
    read = subprocess.check_output([sys.executable, "-c", READ], env=environment, text=True)
    assert read.split() == ["events", "flow_runs", "orphans", "14", "1"]
