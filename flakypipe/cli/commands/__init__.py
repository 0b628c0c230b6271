"""Define the subcommands, with one module for each command or group of related commands."""
