"""The code that runs inside the sandbox.

Every trial is a fork of this process, so what always loads imports little: only the standard library, `_socket` for
`socket`, and not even `typing`, which is why modules set their own `TYPE_CHECKING`.
"""
