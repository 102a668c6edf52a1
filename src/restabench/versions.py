"""Versions that decide whether stored results and cache entries are comparable."""

# Increment when a change moves any score: cache entries are recomputed, and results become stale.
METHOD_VERSION = 2
# Increment when the layout of a result file changes, and migrate in `results.serialization`.
FORMAT_VERSION = 1


def get_package_versions(*names: str) -> dict[str, str]:
    """Return the installed version of each distribution in `names`."""
    from importlib.metadata import version

    return {name: version(name) for name in names}
