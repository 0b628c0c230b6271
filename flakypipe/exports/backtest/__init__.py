"""Replay history through the selection code, and score it beside simple strategies."""
