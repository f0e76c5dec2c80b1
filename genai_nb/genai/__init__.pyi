from . import scorers as scorers
from .scorers.base import Scorer as Scorer
from .scorers.base import scorer as scorer
