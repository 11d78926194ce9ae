"""Registry, approval, signing and rollout."""
