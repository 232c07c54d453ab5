"""The one HTML view of a trace, which the dashboard and the report file share."""
