"""The JSON API. Each module here that exports a `router` is served."""
