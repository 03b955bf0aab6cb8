"""The Numenta Anomaly Benchmark, downloaded once from a pinned commit and checked."""

import os
from pathlib import Path

from streamgauge._errors import DataError
from streamgauge._files import cache_folder

WINDOWS = "labels/combined_windows.json"
COMMIT = "ea702d75cc2258d9d7dd35ca8e5e2539d71f3140"
CHECKSUMS = Path(__file__).with_name("nab.sha256")


def download() -> Path:
    """A NAB root in the user's cache or STREAMGAUGE_DATA, from GitHub or STREAMGAUGE_NAB_URL."""
    import pooch  # It takes a fifth of a second to import.

    url = os.environ.get("STREAMGAUGE_NAB_URL")
    url = url or f"https://raw.githubusercontent.com/numenta/NAB/{COMMIT}"
    root = cache_folder() / "nab"
    # File by file, since GitHub does not promise that an archive of a commit keeps its bytes.
    store = pooch.create(root, f"{url.rstrip('/')}/")
    store.load_registry(CHECKSUMS)
    try:
        for name in store.registry:
            store.fetch(name)
    except (OSError, ValueError) as error:
        raise DataError(
            f"could not download NAB from {url}: {str(error)[:300]}\n"
            "If you are offline, copy https://github.com/numenta/NAB from another machine and "
            "give its folder instead of `nab`, or try `streamgauge run demo`."
        ) from None
    return root
