# SPDX-License-Identifier: MIT
"""Migration of a live map from an earlier release's layout."""

import os

from ._c import Path, check, lib, text


def upgrade(name: Path) -> bool:
    """Migrate a map as `rowmap upgrade` does. Returns False if it already had the current layout.

    Handles that were opened before are stale afterwards, so open the map again.
    """
    return bool(check(lib.rowmap_upgrade(text(name)), os.fspath(name)))
