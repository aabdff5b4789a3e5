"""The stateless detectors, which read each closed sentence beside its premise."""
