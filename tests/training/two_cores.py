"""Makes a command's process a machine of two cores, where even a toy job is worth its workers."""

import multiprocessing
import os
import signal
import time

import torch

from ngnn.training import workload
from ngnn.training.trainer import Trainer


def prepare(folder, during_fold_1):
    os.chdir(folder)
    with (folder / "output.txt").open("a") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
    os.setpgrp()
    multiprocessing.current_process().daemon = False
    torch.set_num_threads(2)
    workload.cores = lambda: 2
    workload.SECONDS_TO_START = {"fork": 0, "spawn": 0}
    run_epoch, command = Trainer.run_epoch, os.getpid()

    def watched(self, advance):
        if os.getpid() != command:
            (folder / f"{os.getpid()}.worker").touch()
            if during_fold_1 and (self.fold, self.epoch) == (1, 2):
                during_fold_1()
        yield from run_epoch(self, advance)

    Trainer.run_epoch = watched


def kill_worker():
    os.kill(os.getpid(), signal.SIGKILL)


def ctrl_c():
    os.killpg(0, signal.SIGINT)
    time.sleep(60)


def terminate_command():
    os.kill(os.getppid(), signal.SIGTERM)
    time.sleep(60)


def kill_command():
    os.kill(os.getppid(), signal.SIGKILL)
    time.sleep(60)
