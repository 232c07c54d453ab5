"""The `container` sandbox, for `image` agents."""
