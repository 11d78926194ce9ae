"""The hub's HTTP front end."""
