"""The command line. Commands import their heavy parts when they run, so that the light ones start fast."""
