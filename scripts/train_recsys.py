"""`pyg-gnn sessions train`, as a script that `torchrun` can start."""

import sys

from pyg_gnn.cli import main

if __name__ == "__main__":
    main(["sessions", "train", *sys.argv[1:]])
