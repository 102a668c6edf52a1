"""Parallel execution as a Slurm job array, through submitit."""

import shutil
from collections.abc import Iterator, Mapping

from restabench.errors import RestabenchError, format_cause
from restabench.paths import format_path
from restabench.runner.batch import Batch, FinishedJob

_DEFAULT_RESOURCES = {"timeout_min": 240, "cpus_per_task": 2, "mem_gb": 16}
# For each default, the options that sbatch rejects or adds when they are combined with it.
_ALTERNATIVE_OPTIONS = {
    "mem_gb": {"mem_per_cpu", "mem_per_gpu"},
    "cpus_per_task": {"cpus_per_gpu"},
    "gpus_per_node": {"gpus", "gpus_per_task", "gpus_per_socket"},
}


def run_on_slurm(
    batch: Batch, cluster: str, sbatch_options: Mapping[str, str]
) -> Iterator[FinishedJob]:
    """Submit one Slurm job for each job group, wait for them, and yield the finished jobs.

    Parameters
    ----------
    batch : the run
    cluster : "slurm", or "local" to run the same jobs as processes on this machine
    sbatch_options : options of `sbatch`, without leading dashes. They override the defaults.
    """
    try:
        import submitit
        from submitit.core.utils import FailedJobError, UncompletedJobError
    except ImportError as error:
        raise RestabenchError(
            f"Slurm jobs require submitit ({format_cause(error)}). Run: pip install submitit"
        ) from error

    # An option overrides a default only if it has submitit's spelling, with underscores.
    options = {key.replace("-", "_"): value for key, value in sbatch_options.items()}
    groups = batch.group_job_names()
    log_directory = batch.output_directory / "slurm"
    try:
        executor = submitit.AutoExecutor(folder=log_directory, cluster=cluster)
        executor.update_parameters(name="restabench", **_omit_replaced(_DEFAULT_RESOURCES, options))
        if cluster == "slurm":
            gpu_request = {"gpus_per_node": 1} if batch.device == "cuda" else {}
            parameters = _omit_replaced(gpu_request, options) | options
            executor.update_parameters(slurm_additional_parameters=parameters)
        slurm_jobs = executor.map_array(batch.run_group, groups)
    except RuntimeError as error:
        message = f"Job submission failed: {str(error).strip()}"
        if isinstance(error, FailedJobError):
            message += "\nCheck the --sbatch options."
        elif cluster == "slurm" and shutil.which("srun") is None:
            message += "\nRun this on a login node."
        raise RestabenchError(message) from error

    print(
        f"Waiting for {len(slurm_jobs)} Slurm jobs, starting with {slurm_jobs[0].job_id}. They "
        "keep running if you interrupt this command. `squeue` shows why a job is pending. "
        f"Logs: {format_path(log_directory)}",
        flush=True,
    )
    group_by_job = dict(zip(slurm_jobs, groups, strict=True))
    for slurm_job in submitit.helpers.as_completed(slurm_jobs, poll_frequency=1):
        try:
            yield from slurm_job.result()
        except UncompletedJobError as error:
            log_path = format_path(slurm_job.paths.stderr)
            reason = f"Slurm job {slurm_job.job_id} failed. Log: {log_path}\n{str(error).strip()}"
            yield from batch.fail_jobs(group_by_job[slurm_job], reason)


def _omit_replaced(defaults: Mapping[str, int], options: Mapping[str, str]) -> dict[str, object]:
    """Return the `defaults` for which `options` have no alternative."""
    option_names = set(options)
    if "gpu" in options.get("gres", ""):
        option_names.add("gpus")
    return {
        name: value
        for name, value in defaults.items()
        if option_names.isdisjoint(_ALTERNATIVE_OPTIONS.get(name, ()))
    }
