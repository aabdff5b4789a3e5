"""The HTTP API, the guarded proxy and the console, as one ASGI app."""
