from typing import Literal

from bao_service.specs.base import JobSpec


class CompareSpec(JobSpec):
    kind: Literal["compare"] = "compare"
