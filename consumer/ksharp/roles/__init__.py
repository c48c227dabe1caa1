"""Each service's role, which does no I/O and reads no clock, and the job that restores it."""
