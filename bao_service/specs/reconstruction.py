from typing import Literal

from bao_service.specs.base import JobSpec


class ReconstructionSpec(JobSpec):
    kind: Literal["reconstruction"] = "reconstruction"
