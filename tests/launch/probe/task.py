"""A task that trains nothing. Certain seeds make it fail."""

import json
import os
import signal

from ngnn import identity

RAISES, KILLED = 13, 9


def run(config):
    if config.seed == RAISES:
        raise ZeroDivisionError("unlucky")
    if config.seed == KILLED:
        os.kill(os.getpid(), signal.SIGKILL)
    folder = identity.run_folder(config, "")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "attempts.txt").open("a") as attempts:
        attempts.write("x")
    threads = {name: value for name, value in os.environ.items() if name.endswith("_NUM_THREADS")}
    result = {"square": config.seed**2, "pid": os.getpid(), "threads": threads}
    (folder / "result.json").write_text(json.dumps(result))
