"""The camera inventory and frame readers."""
