"""The table `events`, made anew each night from the whole history. See docs/notify.md."""
