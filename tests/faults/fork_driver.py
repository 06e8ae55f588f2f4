"""Uses the library, forks, and uses it again. It runs apart, so that a hang can be killed."""

import multiprocessing
import signal
import sys

import torch

from pyg_gnn import sessions
from pyg_gnn.nn import GCNConv

model, clicks = sessions.load(sys.argv[1], device="cpu"), sys.argv[2]
layer, x, edges = GCNConv(64, 64), torch.randn(5000, 64), torch.randint(5000, (2, 50_000))
scores, out = model.predict(clicks).score, layer(x, edges).detach()


def in_child():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # as a server's worker may
    sys.exit(int((model.predict(clicks).score - scores).abs().max() > 1e-5))


class InWorker(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, _):
        return layer(x, edges).detach()


child = multiprocessing.get_context("fork").Process(target=in_child)
child.start()
child.join(60)
child.kill()
(found,) = torch.utils.data.DataLoader(
    InWorker(), num_workers=1, multiprocessing_context="fork", timeout=60
)
print(
    child.exitcode,
    torch.allclose(found[0], out, atol=1e-5),
    model.predict(clicks).score.equals(scores),
)
