"""One folder a generator. This file lets mypy tell their adapters apart."""
