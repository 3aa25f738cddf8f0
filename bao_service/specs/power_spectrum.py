from typing import Literal

from bao_service.specs.base import JobSpec


class PowerSpectrumSpec(JobSpec):
    kind: Literal["power_spectrum"] = "power_spectrum"
