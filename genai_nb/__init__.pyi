from . import entities as entities
from . import exceptions as exceptions
from . import genai as genai
from .exceptions import MlflowException as MlflowException

__version__: str
