"""The commands. Each reads its options, calls the layers below, and prints."""
