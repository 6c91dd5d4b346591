"""Pure functions from layouts, runs and studies to grid scenes and figures. No device is used."""
