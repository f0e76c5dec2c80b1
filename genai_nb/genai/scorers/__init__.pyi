from .base import Scorer as Scorer
from .base import scorer as scorer
