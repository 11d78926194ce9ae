"""Reading and writing other tools' label formats."""
