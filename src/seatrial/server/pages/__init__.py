"""The dashboard. Each module here that exports a `router` is served."""
