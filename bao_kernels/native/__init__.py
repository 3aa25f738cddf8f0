"""Every compiled loop over a grid, particles or modes, and the FFT plans."""
