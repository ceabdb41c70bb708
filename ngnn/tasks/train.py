"""Cross-validate a model, or train it on the data set's own split."""

import errno

from ngnn import data
from ngnn.errors import UserError
from ngnn.ops.cpu.process import keep_freed_memory
from ngnn.settings.root import Config
from ngnn.training.folds import TrainingJob
from ngnn.training.runtime import Runtime


def run(config: Config) -> None:
    runtime = Runtime.start(config.device, config.precision)
    dataset = data.load(config.dataset, config.data_dir, config.cache_dir)
    keep_freed_memory()
    job = TrainingJob(config, dataset, runtime)
    try:
        job.run()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UserError(
            f"There is no room to write to {job.folder.path} or {config.cache_dir} "
            f"({error.strerror}). Free some space; the same command then carries on."
        ) from error
