"""The time and memory of short training runs, measured as in commands.py. About four minutes."""

from commands import METHOD, make_scaling_table
from common import save_page

COMMANDS = (
    "train proposer LABELS --recipe paper -o model.npz",
    "train svm LABELS -o model.npz",
    "train proposer LABELS --from default --effort 0.03 -o model.npz",
    "train detector LABELS --from detector --effort 0.02 -o model.npz",
)

if __name__ == "__main__":
    save_page("train_commands", "Training commands", METHOD, make_scaling_table(COMMANDS))
