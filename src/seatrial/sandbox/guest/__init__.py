"""The code that runs inside the sandbox.

It uses only the standard library, and little of that: every trial is a fork of this process.
"""
