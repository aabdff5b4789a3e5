"""The wiring: engine, Ray Serve deployments, HTTP, telemetry and commands."""
