"""`pyg-gnn nodes train`, on Cora unless told otherwise, as a script that `torchrun` can start."""

import sys

from pyg_gnn.cli import main

if __name__ == "__main__":
    main(["nodes", "train", *sys.argv[1:]])
