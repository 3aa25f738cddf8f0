"""Synthetic data from the forward model."""

from bao_kernels.mocks.fields import MOCK_A, MOCK_B, Mock, Preset, make_mock

__all__ = ["MOCK_A", "MOCK_B", "Mock", "Preset", "make_mock"]
