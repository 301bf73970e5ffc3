"""Noise2Noise (Lehtinen et al. 2018): denoising without clean targets."""
