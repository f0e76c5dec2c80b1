from . import entities as entities
from . import exceptions as exceptions
from . import genai as genai
from .exceptions import MlflowException as MlflowException
from .llm.defaults import set_default_judge as set_default_judge
from .llm.prices import set_price as set_price
from .views.widget import show as show

__version__: str
