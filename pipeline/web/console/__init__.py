"""The console: the hub's pages for people."""
