"""What a run has, whatever it computes: memory, spill files, threads, morsels and cancellation."""
