"""Real agents that die by SIGKILL at a chosen step."""

import itertools
import multiprocessing
import os
import shutil
import signal
import sys

from pipeline.cli.main import main
from pipeline.edge.state import DeviceFolder
from pipeline.simulation.devices import SimulatedDevice

CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir")
UPDATED = ("metadata", "downloads", "bundles", "state.json")

# Importing the agent takes far longer than running it, so each is forked from one process that has done that.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["pipeline.edge.agent", __name__])


def kill_at_each_step(device, model, frames, folder):
    """Kill an agent before its first change to the disk in an update to `model`, then another before its second...

    Each starts from a copy of the `device` folder. Yields a simulated device that is started on what it left.
    """
    for step in itertools.count():
        state = shutil.copytree(device, folder / f"killed-{step}", symlinks=True)
        agent = PROCESSES.Process(target=_run, args=[state, frames, step])
        agent.start()
        while agent.is_alive() and (DeviceFolder(state).read().current != model or (state / "downloads").exists()):
            agent.join(0.02)
        survived = agent.is_alive()
        agent.kill()
        agent.join()
        assert agent.exitcode == -signal.SIGKILL
        yield SimulatedDevice(state)
        if survived:
            return


def _run(state, frames, step):
    steps = itertools.count()

    def die_on_time(event, arguments):
        if event in CHANGES or (event == "open" and arguments[1] == "a"):
            path = str(arguments[1] if event == "os.rename" else arguments[0])
            if path.removeprefix(f"{state}/").startswith(UPDATED) and _changes(event, path) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(die_on_time)
    sys.argv = ["helmetloop", "edge", "run", "--state", str(state), "--source", str(frames), "--poll", "3600"]
    with open(os.devnull, "w") as sys.stdout, open(os.devnull, "w") as sys.stderr:  # noqa: PTH123
        main()


def _changes(event, path):
    """Libraries also make folders that are there and remove files that are not."""
    return {"os.mkdir": not os.path.lexists(path), "os.remove": os.path.lexists(path)}.get(event, True)
