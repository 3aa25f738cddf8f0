"""On PYTHONPATH, this gives every process of a test's service two cheap kinds of job."""

import family_job
import toy_job

from bao_service.jobs.kinds import KINDS

KINDS.update(toy=toy_job.KIND, family=family_job.KIND)
