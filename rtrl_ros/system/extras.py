"""The package's optional libraries."""

from importlib.util import find_spec


def require_extra(extra: str, *modules: str) -> None:
    """So that a missing library is a message, and not a traceback."""
    if missing := [module for module in modules if not find_spec(module)]:
        raise ValueError(f"this needs {', '.join(missing)}: pip install 'rtrl_ros[{extra}]'")
