from . import judges as judges
from . import scorers as scorers
from .endpoints import to_predict_fn as to_predict_fn
from .judges.instructions import make_judge as make_judge
from .scorers.base import Scorer as Scorer
from .scorers.base import scorer as scorer
from .scorers.ensemble import make_scorer_ensemble as make_scorer_ensemble
