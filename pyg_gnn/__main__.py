from pyg_gnn.cli import main

main()
