"""The RecSys Challenge 2015 data: its files, checksums and addresses."""

from pathlib import Path
from typing import Any

from pyg_gnn.datasets.session_dataset import SessionDataset
from pyg_gnn.errors import InputError
from pyg_gnn.storage.download import NamedSet, fetch

YOOCHOOSE = NamedSet(
    folder="yoochoose",
    files={
        "yoochoose-clicks.dat": "0deaf041a4f60955928fe8430e525a1dbf38e9013c7482420973e4aa492fa762",
        "yoochoose-buys.dat": "0c5c0f5084da2ff703c15d7d72298136e4243806adc3e29eccfa920ce3e24e23",
    },
    mirrors=(
        ("https://s3-eu-west-1.amazonaws.com/yc-rdata/yoochoose-data.7z",),
        (
            "https://zenodo.org/records/7412233/files/yoochoose-clicks.dat.zip",
            "https://zenodo.org/records/7412233/files/yoochoose-buys.dat.zip",
        ),
    ),
    by_hand="https://www.kaggle.com/chadgostopp/recsys-challenge-2015",
)


class YooChooseDataset(SessionDataset):
    """The RecSys Challenge 2015 data, from the folder `root` that holds the official files.

    Without `root`, the full set is looked up under `$PYG_GNN_DATA`, and downloaded if absent.
    Other arguments are `SessionDataset`'s.
    """

    def __init__(self, root: str | Path | None = None, **kwargs: Any) -> None:
        super().__init__(*log_files(root), **kwargs)


def log_files(root: str | Path | None) -> tuple[Path, Path]:
    """The one file or folder in `root` that is named for clicks, and the one named for buys."""
    folder = fetch(YOOCHOOSE) if root is None else Path(root).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder} is no folder. Use demo, yoochoose, a folder, or --clicks FILE.")
    found = []
    for word in ("clicks", "buys"):
        files = sorted(folder.glob(f"yoochoose-{word}.dat")) or sorted(
            path for path in folder.glob("[!.]*") if word in path.name.lower()
        )
        if len(files) != 1:
            raise InputError(
                f"{folder} has {len(files)} files with '{word}' in their name, expected one. "
                f"Name them with --clicks and --buys, which take patterns such as '*{word}*'."
            )
        found += files
    return found[0], found[1]
