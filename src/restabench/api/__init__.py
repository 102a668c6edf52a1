"""The Python interface. It gives the same scores as pytest and the command line."""

from restabench.api.features import fit_encoding, represent
from restabench.api.scoring import score
from restabench.api.similarity import rsa
from restabench.api.stored import leaderboard, load_scores

__all__ = ["fit_encoding", "leaderboard", "load_scores", "represent", "rsa", "score"]
