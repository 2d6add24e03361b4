"""Proposals made in the workers of a PyTorch DataLoader.

python examples/dataloader.py photos
"""

import sys
from pathlib import Path

from torch.utils.data import DataLoader, Dataset

from bingped import Proposer


class ProposalDataset(Dataset):
    def __init__(self, directory, proposer):
        self.paths = sorted(Path(directory).glob("*.jpg"))
        self.proposer = proposer

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        xyxy, scores = self.proposer(self.paths[index], top=100).to_torch()
        return {"name": self.paths[index].name, "xyxy": xyxy, "scores": scores}


if __name__ == "__main__":
    proposer = Proposer.load()
    proposer.warm_up()  # Compile once here, not in every worker.
    # Images differ in their number of boxes, so a batch stays a list.
    for batch in DataLoader(
        ProposalDataset(sys.argv[1], proposer), batch_size=2, num_workers=2, collate_fn=list
    ):
        for item in batch:
            print(item["name"], len(item["xyxy"]), "boxes")
