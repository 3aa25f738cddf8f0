from typing import Literal

from bao_service.specs.base import JobSpec


class OneLoopFitSpec(JobSpec):
    kind: Literal["one_loop_fit"] = "one_loop_fit"
