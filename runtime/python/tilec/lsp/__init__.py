"""A language server for Tile. It gets all that it knows of a program from `tilec --query`."""
