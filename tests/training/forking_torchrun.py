"""`torchrun`, with its own agent and restarts, but its ranks are forks that import nothing anew.

A rank that starts afresh spends most of a test's time on importing torch and PyG.
"""

import sys

from torch.distributed.run import main

import pyg_gnn.nodes
import pyg_gnn.sessions  # noqa: F401

if __name__ == "__main__":
    main(["--start-method=fork", "--run-path", *sys.argv[1:]])
