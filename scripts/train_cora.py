"""`pyg-gnn nodes train`, on Cora unless told otherwise, as a script that `torchrun` can start."""

from pyg_gnn.cli import program

if __name__ == "__main__":
    program("nodes", "train")
