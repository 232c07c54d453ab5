"""Run the agent in confined processes. `seatrial.sandbox.plugin` has the names for writing a sandbox."""
