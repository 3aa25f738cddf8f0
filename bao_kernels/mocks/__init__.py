"""Synthetic data from the forward model."""

from bao_kernels.mocks.fields import MOCK_A, MOCK_B, Mock, Preset, make_mock
from bao_kernels.mocks.poisson import empty_fraction, poisson_catalogue

__all__ = ["MOCK_A", "MOCK_B", "Mock", "Preset", "empty_fraction", "make_mock", "poisson_catalogue"]
