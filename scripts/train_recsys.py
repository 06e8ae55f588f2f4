"""`pyg-gnn sessions train`, as a script that `torchrun` can start."""

from pyg_gnn.cli import program

if __name__ == "__main__":
    program("sessions", "train")
