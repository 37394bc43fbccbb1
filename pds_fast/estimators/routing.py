"""Helpers for scikit-learn's metadata routing."""

from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing


def is_routing_enabled() -> bool:
    return get_config()["enable_metadata_routing"]


def route_metadata(estimator: Any, method_name: str, params: dict[str, Any], **named: Any) -> Any:
    """Return the result of `process_routing`, or None if routing is disabled.

    `named` holds the metadata that the method has parameters for, and `params` any other, which
    requires routing.
    """
    if is_routing_enabled():
        named = {name: value for name, value in named.items() if value is not None}
        return process_routing(estimator, method_name, **named, **params)
    if params:
        raise ValueError(
            f"passing {sorted(params)} to {type(estimator).__name__}.{method_name} is only "
            "supported if enable_metadata_routing=True; set that with sklearn.set_config"
        )
    return None
