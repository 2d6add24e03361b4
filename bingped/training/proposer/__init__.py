"""Training a proposer: BING, the MLP and the CNN after it, and the weights that rank their boxes."""

from bingped.training.proposer.recipe import train_proposer

__all__ = ["train_proposer"]
