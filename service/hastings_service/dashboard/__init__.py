"""The dashboard at `/` and the API's reference at `/docs`. Neither loads anything from another host."""

from hastings_service.dashboard.pages import router

__all__ = ["router"]
