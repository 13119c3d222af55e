"""Software that stands in for hardware which this machine may lack."""
