"""The pandas Series and DataFrame, as an adapter of the frontend's. Nothing here imports pandas."""

from plaingrad.frontend.capture.adapters import register_adapter
from plaingrad.library.pandas import adapter

register_adapter("pandas", adapter)
