"""The measurements behind `groundwire bench`."""
