"""The user's cache, which holds what can be fetched or computed again."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("RANKINGCNN_CACHE") or platformdirs.user_cache_dir("rankingcnn")).resolve()
