from pyg_gnn.cli import program

program()
