"""Many runs at once: benchmark grids, sweeps, and their tables and figures. It knows nothing of any one method."""
