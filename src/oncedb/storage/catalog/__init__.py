"""What a database holds, as data and as the pages of its catalog file. Start at `manifest`."""
