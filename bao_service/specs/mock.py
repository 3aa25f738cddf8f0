from typing import Literal

from bao_service.specs.base import JobSpec


class MockSpec(JobSpec):
    kind: Literal["mock"] = "mock"
