"""One folder a server. This file lets mypy tell their adapters apart."""
