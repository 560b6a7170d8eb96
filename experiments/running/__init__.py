"""What every command shares: errors, devices, progress bars, run folders, and training as commands run it."""
