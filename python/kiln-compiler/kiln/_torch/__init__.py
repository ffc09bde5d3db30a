"""The front end for PyTorch. Its modules import torch, so the rest of the package imports them late."""
