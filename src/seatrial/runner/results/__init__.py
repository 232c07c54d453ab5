"""From stored runs to verdicts, histories and files, and results made elsewhere into the store."""
