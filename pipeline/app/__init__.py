"""Jobs that span packages."""
