# SPDX-License-Identifier: MIT
"""One map from sparse ids to dense embedding rows, shared by every process on a host."""

from ._arrays import Strings
from ._c import MapFull
from ._c import lib as _lib
from ._device import DeviceArray
from ._gpu import Mirror, gpu_count
from ._import import VocabularyError, import_vocabulary
from ._map import Map, create, destroy, list_maps, load, open, path, string_id, temporary
from ._ring import Pending, Ring
from ._snapshots import inspect
from ._types import (
    Evicted,
    Field,
    Holder,
    Lookups,
    MirrorStats,
    Report,
    Snapshot,
    Stats,
    Top,
    Usage,
)
from ._upgrade import upgrade
from ._vocabularies import build_snapshot

__version__: str = _lib.rowmap_version().decode()

__all__ = [
    "DeviceArray",
    "Evicted",
    "Field",
    "Holder",
    "Lookups",
    "Map",
    "MapFull",
    "Mirror",
    "MirrorStats",
    "Pending",
    "Report",
    "Ring",
    "Snapshot",
    "Stats",
    "Strings",
    "Top",
    "Usage",
    "VocabularyError",
    "build_snapshot",
    "create",
    "destroy",
    "gpu_count",
    "import_vocabulary",
    "inspect",
    "list_maps",
    "load",
    "open",
    "path",
    "string_id",
    "temporary",
    "upgrade",
]
