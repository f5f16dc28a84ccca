"""Where files go that can be made again."""

import os
from pathlib import Path


def cache_root() -> Path:
    return Path(os.environ.get("COUNTLENS_CACHE") or Path.home() / ".cache" / "countlens")
