"""The confinement steps of each forking sandbox."""
