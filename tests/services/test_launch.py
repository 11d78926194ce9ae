import subprocess
import sys

from pipeline.services.launch import PREFECT_SETTINGS, SCHEDULER_SETTINGS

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


def test_a_flow_in_a_process_of_its_own_sends_its_progress_to_prefect(tmp_path):
    code = "import logging, flows.rollout; log = logging.getLogger('helmetloop'); "
    code += "print(log.isEnabledFor(logging.INFO), *(type(handler).__name__ for handler in log.handlers))"
    environment = SCHEDULER_SETTINGS | {"PREFECT_LOGGING_EXTRA_LOGGERS": "helmetloop", "PREFECT_HOME": str(tmp_path)}
    said = subprocess.check_output([sys.executable, "-c", code], env=environment | {"DO_NOT_TRACK": "1"}, text=True)
    assert said.split() == ["True", "APILogHandler"]
