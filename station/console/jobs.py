"""Long jobs on a study. On a large one they run in a process of their own.

Sorting or freeing a hundred thousand shots holds the GIL, which would stall the window and the
cameras. This module imports no Qt, since that process imports it.
"""

import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from sessions.model import Progress
from sessions.worker_pool import run_in_process
from station.errors import USER_ERRORS, StationError, format_error
from station.study import Study

Result = TypeVar("Result")

MIN_PROCESS_SHOT_COUNT = 2000


def run_job(study: Study, job: Callable[..., Result], progress: Progress) -> Result:
    """Return `job(study, progress=progress)`. `job` and its result must be picklable."""
    if study.record.shots.count_shots() < MIN_PROCESS_SHOT_COUNT:
        return job(study, progress=progress)
    outcome = run_in_process(partial(_open_study_and_run, study.path, job), progress)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def write_report(study: Study, path: Path, operator: str, progress: Progress) -> tuple[Path, int]:
    """Write the report, and return its path and its number of experiments."""
    report = study.report(path, operator=operator, progress=progress)
    return report.path, len(report.ran)


def _open_study_and_run(
    path: Path, job: Callable[..., Result], progress: Progress
) -> Result | Exception:
    """Return an error as a plain exception, since not every subclass can be pickled."""
    try:
        with Study.open(path) as study:
            return job(study, progress=progress)
    except USER_ERRORS as error:
        return StationError(format_error(error))
    except Exception:
        return RuntimeError(traceback.format_exc())
